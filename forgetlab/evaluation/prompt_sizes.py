"""The length of each prompt of a run, estimated without a tokenizer, so that all models share one unit."""

from collections.abc import Mapping

from forgetlab.evaluation.evaluate import KeptIndices, insert_filler
from forgetlab.evaluation.spec import RunSpec
from forgetlab.evaluation.token_estimation import estimate_text_tokens
from forgetlab.trials.prompts import PromptBuilder, PromptTemplate
from forgetlab.trials.script import Script

PROMPT_TOKEN_UNIT = "one for each digit, and one for every three other bytes"


def estimate_prompt_tokens(
    run_spec: RunSpec, script: Script, kept_by_trial: Mapping[int, KeptIndices]
) -> dict[int, float]:
    """Return the tokens of each trial's whole prompt, with the system prompt and without a chat template."""
    events, event_indices = insert_filler(script, run_spec.filler)
    prompt_builder = PromptBuilder(run_spec.templates[script.task], events)
    token_counts = {}
    for trial, kept_indices in kept_by_trial.items():
        index = event_indices[trial]
        prompt = prompt_builder.format_history(index, kept_indices) + prompt_builder.format_question(index)
        token_counts[trial] = estimate_text_tokens((run_spec.source.system_prompt + prompt).encode())
    return token_counts


def estimate_part_tokens(
    template: PromptTemplate, script: Script, filler_count: int
) -> tuple[list[float], list[float]]:
    """Return the tokens of each scored probe's prompt with an empty history, and of each line of the history.

    The estimate is additive, so a prompt has those of its probe plus those of its kept lines.
    """
    events, event_indices = insert_filler(script, filler_count)
    builder = PromptBuilder(template, events)
    prefix = builder.format_history(0, [])
    questions = [builder.format_question(index) for index in event_indices if events[index].targets]
    lines = [
        builder.format_history(0, [index]).removeprefix(prefix) for index in range(builder.practice_count, len(events))
    ]
    return (
        [estimate_text_tokens((prefix + question).encode()) for question in questions],
        [estimate_text_tokens(line.encode()) for line in lines],
    )

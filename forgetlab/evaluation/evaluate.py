"""Evaluating a script with a model: pure functions, which need no database."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from forgetlab.core.errors import UserError
from forgetlab.core.rng import create_rng
from forgetlab.evaluation.reading import read_reply
from forgetlab.evaluation.spec import RunSpec
from forgetlab.memory.histories import ScriptHistory
from forgetlab.models.interface import MESSAGE_PLACEHOLDER, QUESTION_PLACEHOLDER, Model, Query, Reply
from forgetlab.trials.answer_types import get_answer_type
from forgetlab.trials.prompts import PromptBuilder
from forgetlab.trials.replies import ReplyStatus
from forgetlab.trials.script import Event, Record, Script

EXTRA_ANSWER_TOKENS = 6
"""How many tokens longer than the target a generated answer may be. This limit also ends a list that loops."""

type KeptIndices = list[int] | None
"""The indices of the events, with filler inserted, that a memory policy kept. None means the whole history."""


@dataclass(frozen=True)
class JobResult:
    """The records of one script number by script id, with their provenance and cost."""

    revision: str
    versions: dict[str, str]
    chat_frame: str
    records: dict[int, list[Record]]
    seconds: float = 0.0
    tokens_read: int = 0
    tokens_written: int = 0


def insert_filler(script: Script, filler_count: int) -> tuple[list[Event], list[int]]:
    """Replace each wait with `filler_count` sums, since models have no clock.

    Return the resulting events, and each trial's index among them.
    """
    events: list[Event] = []
    event_indices = []
    for event in script.events:
        if events and event.wait_s > events[-1].wait_s:
            events += map(_create_filler_event, range(len(events), len(events) + filler_count))
        event_indices.append(len(events))
        events.append(event)
    return events, event_indices


def _create_filler_event(event_index: int) -> Event:
    left, right = 11 + event_index * 37 % 79, 2 + event_index * 5 % 7
    return Event("filler", (f"{left} + {right} = {left + right}",))


def _build_query(run_spec: RunSpec, prompt_builder: PromptBuilder, event_index: int, kept: KeptIndices) -> Query:
    probe, template = prompt_builder.events[event_index], prompt_builder.template
    assert probe.ask
    answer_type = get_answer_type(probe.ask.kind)
    options = answer_type.list_options(probe.ask)
    answers = options or [", ".join(target.text for target in probe.targets)]
    # With the line break, the score is the probability of the whole answer: "1" is not credited with "10".
    continuations = tuple(f" {template.format_answer(answer)}\n" for answer in answers)
    if len(set(continuations)) < len(continuations) or template.choices.keys() - options:
        raise UserError(
            f"A wording's choices must give different texts to these options: {', '.join(options) or 'none'}."
        )
    prompt = prompt_builder.format_history(event_index, kept) + prompt_builder.format_question(event_index)
    message_length = prompt.rindex("\n") + 1 if run_spec.source.chat else 0
    return Query(
        context=prompt[message_length:],
        continuations=continuations,
        max_tokens=0 if options else EXTRA_ANSWER_TOKENS,
        message=prompt[:message_length],
        should_score=answer_type.has_target_probability,
    )


def build_history(script: Script, seed: int, filler_count: int) -> ScriptHistory:
    """Return what a memory policy is given of `script`."""
    events, event_indices = insert_filler(script, filler_count)
    start = sum(event.practice for event in events)
    counts = {trial: event_indices[trial] - start for trial, event in enumerate(script.events) if event.targets}
    return ScriptHistory(script, seed, events[start:], start, counts)


def select_kept_events(run_spec: RunSpec, script: Script) -> dict[int, KeptIndices]:
    """Return the indices of the events that the run's memory keeps at each scored probe, by trial."""
    history = build_history(script, run_spec.seed, run_spec.filler)
    selections = history.iterate_selections(run_spec.load_memory())
    kept_by_trial: dict[int, KeptIndices] = {}
    for (trial, count), selected in zip(history.counts_by_trial.items(), selections, strict=True):
        kept_by_trial[trial] = None if len(selected) == count else [history.start + index for index in selected]
    return kept_by_trial


def build_queries(run_spec: RunSpec, script: Script) -> tuple[dict[int, KeptIndices], list[Query]]:
    """Return the kept event indices by trial, and the query, of each scored probe."""
    kept_by_trial = select_kept_events(run_spec, script)
    events, event_indices = insert_filler(script, run_spec.filler)
    prompt_builder = PromptBuilder(run_spec.templates[script.task], events)
    queries = [
        _build_query(run_spec, prompt_builder, event_indices[trial], kept) for trial, kept in kept_by_trial.items()
    ]
    if run_spec.source.temperature:
        queries = [
            replace(
                query, seed=int(create_rng(run_spec.seed, script.task, script.number, trial, "reply").integers(2**31))
            )
            for trial, query in zip(kept_by_trial, queries, strict=True)
        ]
    return kept_by_trial, queries


def _list_presentation_indices(event_indices: Sequence[int], trial: int, lags: Sequence[int]) -> list[int]:
    return [event_indices[trial - lag - 1] for lag in lags]


def encode_kept_targets(probe: Event, trial: int, event_indices: Sequence[int], kept: KeptIndices) -> str:
    """Return the value of Record.in_context."""
    in_context = ""
    for target in probe.targets:
        presentation_indices = _list_presentation_indices(event_indices, trial, target.lags)
        in_context += "1" if any(kept is None or index in kept for index in presentation_indices) else "0"
    return in_context


def _build_records(
    run_spec: RunSpec,
    script: Script,
    kept_by_trial: dict[int, KeptIndices],
    queries: Sequence[Query],
    replies: Sequence[Reply],
) -> list[Record]:
    _, event_indices = insert_filler(script, run_spec.filler)
    records = []
    for (trial, kept), query, reply in zip(kept_by_trial.items(), queries, replies, strict=True):
        in_context = encode_kept_targets(script.events[trial], trial, event_indices, kept)
        record = read_reply(run_spec, script, trial, query, reply)
        records.append(replace(record, in_context=in_context, detail={"kept": kept} | (record.detail or {})))
    return records


def _repeat_cut_queries(
    model: Model, run_spec: RunSpec, script: Script, queries_by_trial: dict[int, Query], replies: Sequence[Reply]
) -> list[Reply]:
    """Return `replies`, with a longer reply in place of each that an automatic limit cut before its answer."""
    cut_queries = {
        index: replace(query, extends_limit=True)
        for index, ((trial, query), reply) in enumerate(zip(queries_by_trial.items(), replies, strict=True))
        if reply.is_extendable
        and read_reply(run_spec, script, trial, query, reply).reply_status == ReplyStatus.TRUNCATED
    }
    if not cut_queries:
        return list(replies)
    longer_replies = dict(zip(cut_queries, model.answer_queries(list(cut_queries.values())), strict=True))
    return [longer_replies.get(index, reply) for index, reply in enumerate(replies)]


def evaluate_probes(
    model: Model, run_spec: RunSpec, script: Script, kept_by_trial: dict[int, KeptIndices], queries: Sequence[Query]
) -> list[Record]:
    """Return the records of any subset of the probes that `build_queries` returned."""
    queries_by_trial = dict(zip(kept_by_trial, queries, strict=True))
    replies = _repeat_cut_queries(model, run_spec, script, queries_by_trial, model.answer_queries(queries))
    return _build_records(run_spec, script, kept_by_trial, queries, replies)


def evaluate_scripts(model: Model, jobs: Sequence[tuple[RunSpec, Script]]) -> list[list[Record]]:
    """Return, for each job, one record for each scored probe. All their queries go to `model` in one call."""
    plans = [build_queries(run_spec, script) for run_spec, script in jobs]
    replies = iter(model.answer_queries([*queries for _, queries in plans]))
    record_lists = []
    for (run_spec, script), (kept_by_trial, queries) in zip(jobs, plans, strict=True):
        queries_by_trial = dict(zip(kept_by_trial, queries, strict=True))
        job_replies = _repeat_cut_queries(
            model, run_spec, script, queries_by_trial, list(islice(replies, len(queries)))
        )
        record_lists.append(_build_records(run_spec, script, kept_by_trial, queries, job_replies))
    return record_lists


def evaluate_script(model: Model, run_spec: RunSpec, script: Script) -> list[Record]:
    """Return one record for each scored probe."""
    return evaluate_scripts(model, [(run_spec, script)])[0]


def _rebuild_queries(run_spec: RunSpec, script: Script, records: Sequence[Record]) -> list[Query]:
    events, event_indices = insert_filler(script, run_spec.filler)
    prompt_builder = PromptBuilder(run_spec.templates[script.task], events)
    return [
        _build_query(run_spec, prompt_builder, event_indices[record.trial], (record.detail or {})["kept"])
        for record in records
    ]


def is_parsed_differently(run_spec: RunSpec, script: Script, records: Sequence[Record]) -> bool:
    """Return whether parse_reply changes or excludes a text answer in `records`, which were stored without it."""
    text_records = [record for record in records if "p" not in (record.detail or {})]
    for record, query in zip(text_records, _rebuild_queries(run_spec, script, text_records), strict=True):
        reparsed = read_reply(run_spec, script, record.trial, query, Reply((math.nan,), str(record.answer)))
        if reparsed.reply_status != ReplyStatus.ANSWERED or reparsed.answer != record.answer:
            return True
    return False


def _format_prompt(query: Query, system_prompt: str, chat_frame: str) -> str:
    if not query.message:
        return f"{system_prompt}\n\n{query.context}" if system_prompt else query.context
    if MESSAGE_PLACEHOLDER + QUESTION_PLACEHOLDER in chat_frame:
        return chat_frame.replace(MESSAGE_PLACEHOLDER + QUESTION_PLACEHOLDER, query.message + query.context)
    return chat_frame.replace(MESSAGE_PLACEHOLDER, query.message) + query.context


def reconstruct_prompts(
    run_spec: RunSpec, script: Script, records: Sequence[Record], chat_frame: str = ""
) -> list[str]:
    """Return the exact prompt that the model answered in each of `records`."""
    queries = _rebuild_queries(run_spec, script, records) if records else []
    return [_format_prompt(query, run_spec.source.system_prompt, chat_frame) for query in queries]


def count_unretained_targets(run_spec: RunSpec, script: Script, min_survival: float = 1e-3) -> int:
    """Count the delayed targets whose survival probability under run_spec.memory is below min_survival."""
    policy = run_spec.load_memory()
    _, event_indices = insert_filler(script, run_spec.filler)
    history_start = sum(event.practice for event in script.events)
    unretained_count = 0
    for trial, probe in enumerate(script.events):
        if probe.wait_s and probe.targets:
            survival = policy.compute_survival(event_indices[trial] - history_start)
            for target in probe.targets:
                presentation_indices = _list_presentation_indices(event_indices, trial, target.lags)
                if sum(survival[index - history_start] for index in presentation_indices) < min_survival:
                    unretained_count += 1
    return unretained_count

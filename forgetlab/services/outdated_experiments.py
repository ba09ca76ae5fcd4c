"""Deciding whether a reasoning experiment that an earlier version stored may be extended."""

from dataclasses import replace
from typing import Any

from forgetlab.models.interface import FinishReason
from forgetlab.reasoning.spec import BENCHMARKS, ReasoningSpec
from forgetlab.services.execution import PARSER_FAULT
from forgetlab.services.experiment_status import Experiment, get_key_suffix, load_unit_values, update_experiment
from forgetlab.trials.replies import parse_reply
from forgetlab.trials.replies.words import extract_short_answer


def _has_reparsed_answer(experiment_id: int, spec: ReasoningSpec, details_by_unit: dict[str, Any]) -> bool:
    for unit_name, fields in load_unit_values(experiment_id, "given", list(details_by_unit)).items():
        problem: Any = BENCHMARKS[spec.benchmark].model_validate(fields)
        for detail in details_by_unit[unit_name]:
            context = spec.build_reply_context(detail["prompt"])
            parsed = parse_reply(detail["text"], FinishReason.COMPLETED, context, extract_short_answer)
            if problem.normalize_answer(parsed.answer or "") != detail["answer"]:
                return True
    return False


def _is_graded_differently(experiment: Experiment) -> bool:
    """Cut traces and boxed answers follow other rules than in 0.1.0, so only a memory benchmark may continue."""
    spec = ReasoningSpec.model_validate(experiment.spec)
    return not spec.has_memories or _has_reparsed_answer(experiment.id, spec, load_unit_values(experiment.id, "detail"))


def review_experiment(experiment: Experiment) -> Experiment:
    """Return the experiment marked as current or as outdated, and store that decision."""
    if experiment.is_current or experiment.outdated:
        return experiment
    current_key = experiment.settings_key + get_key_suffix(experiment.spec)
    if not experiment.done:
        reviewed = replace(experiment, key=current_key, made_with={})
    elif _is_graded_differently(experiment):
        reviewed = replace(experiment, made_with=experiment.made_with | {"outdated": PARSER_FAULT})
    else:
        reviewed = replace(experiment, key=current_key)
    update_experiment(reviewed.id, key=reviewed.key, made_with=reviewed.made_with)
    return reviewed

"""The stages of tuning, in order. Held-out scripts are first read after the winner is chosen."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from operator import attrgetter

import pandas as pd

from forgetlab.analysis.reply_counts import VerdictStatus
from forgetlab.memory.registry import parse_memory
from forgetlab.models.function import FunctionModel, ModelFunction, open_function_models
from forgetlab.services.factors import describe_where
from forgetlab.services.memory_search.datasets import Half
from forgetlab.services.memory_search.objectives import Term
from forgetlab.services.memory_search.search import search_memory
from forgetlab.services.memory_tuning.calibration import TargetCalibration, calibrate_target
from forgetlab.services.memory_tuning.caveats import list_warnings
from forgetlab.services.memory_tuning.cost import reject_outdated_server_runs
from forgetlab.services.memory_tuning.held_out import HeldOutSimulations, get_tuning_measure, score_held_out
from forgetlab.services.memory_tuning.model_runs import ModelRunner, RunResponses
from forgetlab.services.memory_tuning.planning import TargetScripts, TuningPlan, plan_tuning
from forgetlab.services.memory_tuning.request import TuningObjective, TuningRequest
from forgetlab.services.memory_tuning.results import GroupResult, TuningResult, list_result_columns, tabulate_survival
from forgetlab.services.memory_tuning.selection import (
    Candidate,
    JointObjective,
    break_ties,
    build_joint_objective,
    confirm_candidate,
    count_ties,
    select_candidates,
)
from forgetlab.services.progress import ProgressCallback
from forgetlab.services.runs import require_functions


def _rank_candidates(
    plan: TuningPlan, joint: JointObjective, runner: ModelRunner, on_progress: ProgressCallback | None
) -> list[Candidate]:
    """Return the candidates, the winner first."""
    searches = [
        break_ties(search_memory(family, joint.objective, on_progress=on_progress), joint.objective)
        for family in plan.families
    ]
    if plan.model.is_baseline:
        return sorted(select_candidates(searches, len(searches), max_per_family=1), key=attrgetter("rank"))
    candidates = select_candidates(searches, plan.request.finalists, max_per_family=plan.request.finalists)
    memories = [candidate.memory for candidate in candidates if candidate.is_finalist]
    runs = [
        (scripts, runner.evaluate_memories("confirmation", scripts.target, memories, scripts.confirmation))
        for scripts in plan.scripts
    ]
    candidates = [confirm_candidate(item, joint, runs) if item.is_finalist else item for item in candidates]
    return sorted(candidates, key=attrgetter("rank"))


def _list_reported_memories(plan: TuningPlan, candidates: Sequence[Candidate]) -> list[str]:
    """Return the winner, and with `reports_rivals` the best finalist of each other family."""
    memories_by_family: dict[str, str] = {}
    for candidate in candidates if plan.reports_rivals else candidates[:1]:
        if candidate.is_finalist:
            memories_by_family.setdefault(candidate.search.family.name, candidate.memory)
    return list(memories_by_family.values())


def _describe_candidate(plan: TuningPlan, joint: JointObjective, candidate: Candidate) -> dict[str, object]:
    """The losses are those of the joint objective, and so the same in the row of each task."""
    predicted, family = candidate.predicted, candidate.search.family
    tuning_loss = predicted.loss if plan.model.is_baseline else candidate.confirmed_loss
    return {
        "family": family.name,
        "memory": candidate.memory,
        "is_finalist": candidate.is_finalist,
        "tried_count": len(candidate.search.evaluations),
        "edge_parameters": family.list_edge_parameters(parse_memory(candidate.memory)),
        "searched_distance": predicted.loss,
        "tuning_distance": tuning_loss,
        "searched_accuracy": 1 - predicted.loss,
        "tuning_accuracy": 1 - tuning_loss,
        "budget": joint.objective.budget.mean_tokens if joint.objective.budget else math.nan,
        "prompt_tokens": predicted.mean_tokens,
        "meets_budget": not predicted.budget_violation,
    }


def _describe_term(scripts: TargetScripts, term: Term, calibration: TargetCalibration) -> dict[str, object]:
    target, task, accuracies = scripts.target, term.surrogate.task, calibration.find_calibration(term)
    return {
        "study": target.name,
        "task": task.label,
        "condition": task.condition or None,
        "model": target.model.name,
        "wording": target.build_run_spec("full").wording,
        "measure": get_tuning_measure(term).value,
        "tuning_scripts": len(scripts.tuning),
        "confirmation_scripts": 0 if target.model.is_baseline else len(scripts.confirmation),
        "calibration_source": calibration.source.value,
        "calibration_memory": calibration.memory or None,
        "calibration_scripts": calibration.script_count,
        "accuracy_kept": accuracies.kept if accuracies else None,
        "accuracy_dropped": accuracies.dropped if accuracies else None,
    }


def _score_reported_runs(
    scripts: TargetScripts, term: Term, calibration: TargetCalibration, runs: Mapping[str, RunResponses], winner: str
) -> Iterator[tuple[str, dict[str, object]]]:
    """Yield each memory of `runs` with its held-out columns."""
    surrogate = term.surrogate
    simulations = {
        memory: HeldOutSimulations(
            surrogate.convert_responses(responses.rows),
            surrogate.simulate_responses(parse_memory(memory)),
            surrogate.simulate_responses(parse_memory(memory), calibration.find_calibration(term)),
        )
        for memory, responses in runs.items()
    }
    for memory, responses in runs.items():
        row: dict[str, object] = {}
        if responses.has_answers:
            winner_simulations = simulations[winner if runs[winner].has_answers else memory]
            row = score_held_out(scripts.target, term, simulations[memory], winner_simulations)
        row |= {"run": responses.run.id, "held_out_scripts": len(surrogate.scripts), **responses.count_replies()}
        if row["verdict_status"] == VerdictStatus.WITHHELD:
            row |= dict.fromkeys(("verdict", "human_likeness"))
        yield memory, row


def _tabulate_survival(plan: TuningPlan, joint: JointObjective, candidates: Sequence[Candidate]) -> pd.DataFrame:
    return pd.concat(
        tabulate_survival(term.surrogate, candidate.memory).assign(
            study=scripts.target.name, task=" · ".join(filter(None, [task.label, task.condition]))
        )
        for scripts, terms in zip(plan.scripts, joint.terms_by_target, strict=True)
        for term, task in ((term, term.surrogate.task) for term in terms)
        for candidate in candidates
    )


def _build_table(plan: TuningPlan, rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    columns = list_result_columns(plan.request.objective)
    table = pd.DataFrame(rows).reindex(columns=columns)
    counts = ["held_out_scripts", "run", "replies", "refused", "truncated", "unparsed"]
    counts += ["people"] if plan.request.objective is TuningObjective.HUMANS else []
    table = table.astype(dict.fromkeys(counts, "Int64") | dict.fromkeys(("accuracy_kept", "accuracy_dropped"), "float"))
    return table.assign(**{f"factor_{name}" if name in columns else name: value for name, (value,) in plan.group})


def _execute_plan(plan: TuningPlan, runner: ModelRunner, on_progress: ProgressCallback | None) -> GroupResult:
    calibrations = [calibrate_target(scripts, runner) for scripts in plan.scripts]
    joint = build_joint_objective(plan, calibrations)
    candidates = _rank_candidates(plan, joint, runner, on_progress)
    memories, rows = _list_reported_memories(plan, candidates), []
    for scripts, calibration in zip(plan.scripts, calibrations, strict=True):
        terms = scripts.target.build_objective(Half.HELD_OUT, scripts.report).terms
        runs = runner.evaluate_memories("held-out", scripts.target, memories, scripts.report)
        for term in terms:
            held_out_rows = dict(_score_reported_runs(scripts, term, calibration, runs, memories[0]))
            rows += [
                _describe_term(scripts, term, calibration)
                | _describe_candidate(plan, joint, candidate)
                | {"is_winner": candidate is candidates[0], "tied_count": count_ties(candidate, candidates)}
                | held_out_rows.get(candidate.memory, {})
                for candidate in candidates
            ]
    table, survival = _build_table(plan, rows), _tabulate_survival(plan, joint, candidates)
    return GroupResult(describe_where(plan.group), table, survival, list_warnings(plan, table))


def execute_tuning(
    request: TuningRequest,
    on_progress: ProgressCallback | None = None,
    *,
    functions: Mapping[str, ModelFunction | FunctionModel] | None = None,
    cluster: str = "",
) -> TuningResult:
    """Tune one memory to all of `request.studies`. The model's scripts are stored, so the same call resumes.

    `functions` and `cluster` are as in `run_study`. Raise UserError if the request is invalid or a run fails.
    """
    plans = plan_tuning(request, on_progress)
    model = plans[0].model
    require_functions([model], functions or {})
    reject_outdated_server_runs(plans)
    with ExitStack() as stack:
        own_functions = {name: function for name, function in (functions or {}).items() if name == model.name}
        runner = ModelRunner(stack, stack.enter_context(open_function_models(own_functions)), cluster, on_progress)
        return TuningResult(request, [_execute_plan(plan, runner, on_progress) for plan in plans])

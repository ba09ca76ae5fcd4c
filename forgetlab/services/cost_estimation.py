"""Estimates of what runs will cost, and of what they cannot measure, that need no loaded model."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache, partial

from forgetlab.core.formatting import format_approximate_duration, format_count
from forgetlab.core.plugins import PluginError
from forgetlab.evaluation.early_stopping import split_into_rounds
from forgetlab.evaluation.evaluate import build_queries, count_unretained_targets, select_kept_events
from forgetlab.evaluation.spec import RunSpec
from forgetlab.evaluation.token_estimation import estimate_local_tokens
from forgetlab.models.interface import Query
from forgetlab.models.remote.cost import PROBE_COST, RequestCost, estimate_request_cost
from forgetlab.services.run_status import (
    Run,
    count_inherited_scripts,
    get_seconds_per_token,
    list_requested_script_numbers,
    list_runs,
    load_answered_script_numbers,
    map_script_selections,
)
from forgetlab.services.scripts import load_typical_script
from forgetlab.services.studies import get_study
from forgetlab.study.spec import Study
from forgetlab.trials.script import Script


def _format_range(low: float, high: float) -> str:
    """Round to two significant digits, since these are estimates."""
    return " to ".join(dict.fromkeys(f"{float(f'{value:.2g}'):,.0f}" for value in (low, high)))


def sum_request_costs(weighted_costs: Iterable[tuple[RequestCost, int]]) -> RequestCost | None:
    """Return the sum of each cost times its multiplier, or None if there is none."""
    rows = [[value * multiplier for value in astuple(cost)] for cost, multiplier in weighted_costs]
    return RequestCost(*map(sum, zip(*rows, strict=True))) if rows else None


def describe_request_cost(cost: RequestCost) -> str:
    text = (
        f"This sends about {_format_range(cost.min_requests, cost.max_requests)} requests with "
        f"{_format_range(cost.min_tokens, cost.max_tokens)} tokens, for which a server may charge"
    )
    if cost.max_thinking_tokens:
        thinking_tokens = _format_range(cost.max_thinking_tokens, cost.max_thinking_tokens)
        return f"{text}; a model that thinks may add up to {thinking_tokens} tokens, unless max_tokens limits it."
    return f"{text}."


@dataclass(frozen=True)
class CostEstimate:
    runs: int
    scripts: int
    tokens: float
    """Those of local models, plus the upper bound for servers, without thinking. The perfect reader adds none."""
    seconds: float | None
    """None until each of the models has evaluated a script in this store."""
    server_cost: RequestCost | None = None
    """The requests and tokens that go to servers. None if no server has a missing script."""
    replaced_server_runs: int = 0
    """How many outdated runs of servers would be evaluated again from their first script."""
    baseline_runs: int = 0
    """How many of `runs` are the perfect reader's."""

    def __str__(self) -> str:
        if not self.scripts:
            return "Nothing is left to evaluate until more people take part."
        workload = f"{format_count(self.scripts, 'script')} to evaluate in {format_count(self.runs, 'run')}"
        if not self.tokens:
            return f"{workload}."
        if self.seconds is None:
            duration = "; the time is known after the first script"
        else:
            duration = f" and {format_approximate_duration(self.seconds)}"
        summary = (
            f"{workload}: "
            f"{'up to ' if self.server_cost else ''}about {_format_range(self.tokens, self.tokens)} tokens{duration}."
        )
        return " ".join([summary, *self.list_charges()])

    def list_charges(self) -> list[str]:
        """Return what a researcher must confirm before a server is used. It is empty for local models."""
        charges = [describe_request_cost(self.server_cost)] if self.server_cost else []
        if self.replaced_server_runs:
            charges.append(f"It repeats {format_count(self.replaced_server_runs, 'outdated run')} from the start.")
        return charges


@dataclass(frozen=True)
class CostRequest:
    """The arguments of `estimate_cost`."""

    study: Study
    script_count: int | None = None
    run_ids: Collection[int] | None = None


@dataclass(frozen=True)
class _PendingRun:
    study_name: str
    spec: RunSpec
    script_count: int
    is_replacement: bool


def _list_pending_runs(study: Study, script_count: int | None, run_ids: Collection[int] | None) -> list[_PendingRun]:
    """Return the requested runs that have missing scripts, except Python functions."""
    stored_runs = sorted(list_runs(study.name, script_count), key=lambda run: run.listed)
    runs_by_key = {run.plan.compute_key(): run for run in stored_runs}
    answered_numbers = load_answered_script_numbers(study.name)
    selections = map_script_selections(study)
    pending_runs = []
    plugin_evaluations = [(run.plan, run.done) for run in stored_runs if run.plan.memory_version]
    for run_spec, sweep_script_count in study.list_run_specs():
        run_script_count = max(sweep_script_count, count_inherited_scripts(run_spec, plugin_evaluations))
        run = runs_by_key.get(run_spec.compute_key())
        if run_spec.source.is_function or (run_ids is not None and not (run and run.id in run_ids)):
            continue
        numbers = list_requested_script_numbers(
            run_script_count, answered_numbers, script_count, study.imported, selections[run_spec.compute_key()]
        )
        numbers = numbers.union(run.missing if run else ())
        if missing_numbers := numbers.difference(run.done if run else ()):
            is_replacement = bool(run and run.outdated)
            pending_runs.append(
                _PendingRun(study.name, run_spec, len(numbers if is_replacement else missing_numbers), is_replacement)
            )
    return pending_runs


def estimate_cost(
    study: Study, script_count: int | None = None, run_ids: Collection[int] | None = None
) -> CostEstimate:
    """Extrapolate from one script number. `study` may request more runs than the stored study does.

    With `run_ids`, only those stored runs count.
    """
    return estimate_total_cost([CostRequest(study, script_count, run_ids)])


def _load_sample_scripts(study: Study) -> list[Script]:
    stored = get_study(study.name)
    return [load_typical_script(stored.id)] if study.imported else study.generate_scripts(1, stored.words)


def _list_certain_queries(study: Study, run_spec: RunSpec, script: Script, queries: Sequence[Query]) -> Sequence[Query]:
    """Return the `queries` that are sent whatever the answers: in `evaluate_until_stop`, one round."""
    if not study.stops_model_scripts:
        return queries
    kept_by_trial = select_kept_events(run_spec, script)
    queries_by_trial = dict(zip(kept_by_trial, queries, strict=True))
    return [queries_by_trial[trial] for trial in split_into_rounds(script, kept_by_trial)[0]]


def _estimate_server_cost(
    study: Study, run_spec: RunSpec, queries_by_script: Sequence[tuple[Script, Sequence[Query]]]
) -> RequestCost:
    source = run_spec.source
    estimate_queries = partial(estimate_request_cost, chat=source.chat, settings=source.get_reply_settings())
    min_cost = estimate_queries(
        [*_list_certain_queries(study, run_spec, script, queries) for script, queries in queries_by_script]
    )
    max_cost = estimate_queries([*queries for _, queries in queries_by_script])
    return replace(max_cost, min_requests=min_cost.min_requests, min_tokens=min_cost.min_tokens)


def estimate_total_cost(requests: Iterable[CostRequest]) -> CostEstimate:
    """Estimate requests that share no run, and that are evaluated together, so that each server is probed once."""
    pending_runs, scripts_by_study, studies_by_name = [], {}, {}
    for request in requests:
        studies_by_name[request.study.name] = request.study
        scripts_by_study[request.study.name] = _load_sample_scripts(request.study)
        pending_runs += _list_pending_runs(request.study, request.script_count, request.run_ids)
    get_speed = cache(get_seconds_per_token)
    total_tokens, durations_s, server_costs = 0.0, [], []
    model_runs = [run for run in pending_runs if not run.spec.source.is_baseline]
    for run in model_runs:
        source = run.spec.source
        try:
            query_lists = [build_queries(run.spec, script)[1] for script in scripts_by_study[run.study_name]]
        except PluginError:  # Its evaluation reports the error, and the other runs go on.
            continue
        if source.server:
            queries_by_script = list(zip(scripts_by_study[run.study_name], query_lists, strict=True))
            script_cost = _estimate_server_cost(studies_by_name[run.study_name], run.spec, queries_by_script)
            server_costs.append((script_cost, run.script_count))
            script_tokens = float(script_cost.max_tokens)
        else:
            script_tokens = sum(estimate_local_tokens(queries, source.system_prompt) for queries in query_lists)
        total_tokens += script_tokens * run.script_count
        if seconds_per_token := get_speed(source):
            durations_s.append(script_tokens * run.script_count * seconds_per_token)
    server_sources = {run.spec.source for run in pending_runs if run.spec.source.server}
    server_costs += [(PROBE_COST, 1) for _ in server_sources]
    return CostEstimate(
        runs=len(pending_runs),
        scripts=sum(run.script_count for run in pending_runs),
        tokens=total_tokens,
        seconds=sum(durations_s) if len(durations_s) == len(model_runs) else None,
        server_cost=sum_request_costs(server_costs),
        replaced_server_runs=sum(run.is_replacement for run in pending_runs if run.spec.source.server),
        baseline_runs=len(pending_runs) - len(model_runs),
    )


def list_pending_charges(study_name: str) -> list[str]:
    """Return what the study's missing scripts will cost on servers, once the app's worker evaluates them."""
    study = get_study(study_name).study
    charges = estimate_cost(study).list_charges() if any(sweep.server for sweep in study.model) else []
    return [" ".join(["The app evaluates this study's models without asking.", *charges])] if charges else []


def estimate_remaining_seconds(runs: Sequence[Run]) -> float | None:
    """Extrapolate the worker's time on one machine from the evaluated scripts. Python functions do not count."""
    worker_runs = [run for run in runs if not run.plan.source.is_function]
    evaluated_count = sum(len(run.done) for run in worker_runs)
    if not evaluated_count:
        return None
    mean_seconds = sum(run.seconds for run in worker_runs) / evaluated_count
    return sum(len(run.missing) * (run.seconds / len(run.done) if run.done else mean_seconds) for run in worker_runs)


def list_memory_warnings(study_name: str) -> list[str]:
    """Return a warning for each memory policy and filler count that cannot retain a target across a wait."""
    stored = get_study(study_name)
    try:
        scripts = stored.study.generate_scripts(1, stored.words) if stored.study.count_parts() > 1 else []
    except PluginError as error:
        return [str(error)]
    run_specs = {(run_spec.memory, run_spec.filler): run_spec for run_spec, _ in stored.study.list_run_specs()}
    delayed_count = sum(len(event.targets) for script in scripts for event in script.events if event.wait_s)
    warnings = []
    for run_spec in run_specs.values():
        try:
            unretained_count = sum(count_unretained_targets(run_spec, script) for script in scripts)
        except PluginError as error:
            warnings.append(str(error))
            continue
        if unretained_count:
            warnings.append(
                f"The memory {run_spec.memory} with filler {run_spec.filler} cannot keep {unretained_count} of the "
                f"{delayed_count} targets that are tested after a wait, so a model can only guess them; "
                "raise k or lower the filler."
            )
    return list(dict.fromkeys(warnings))

"""The human memory benchmark."""

import logging
from typing import Any

import pandas as pd

from forgetlab.api.arguments import OneOrMore, to_list, to_plain_value
from forgetlab.api.messages import translate_errors, translate_message
from forgetlab.api.study_runs import Models, build_sweeps, name_models
from forgetlab.core.errors import UserError
from forgetlab.reports.progress import show_progress
from forgetlab.services.benchmark.execution import estimate_benchmark, execute_benchmark
from forgetlab.services.benchmark.planning import BenchmarkRequest
from forgetlab.services.benchmark.reference import list_all_scorecards
from forgetlab.services.benchmark.table import tabulate_scorecards
from forgetlab.services.cost_estimation import CostEstimate


def _build_request(
    model_names: list[str], dataset: OneOrMore[str] | None, participants: int | None, settings: dict[str, Any]
) -> BenchmarkRequest:
    for name in settings.keys() & {"scripts", "script_limit"}:
        raise UserError(f"`{name}` does not apply to the benchmark; give `participants`.")
    dataset_names = [str(name) for name in to_list(dataset)]
    return BenchmarkRequest(build_sweeps(model_names, settings), dataset_names, to_plain_value(participants))


def _log_errors(errors: list[str]) -> None:
    for error in errors:
        logging.getLogger(__name__).warning(translate_message(error))


@translate_errors()
def run_benchmark(
    model: Models | None = None,
    *,
    memory: OneOrMore[str] | None = None,
    dataset: OneOrMore[str] | None = None,
    participants: int | None = None,
    cluster: str = "",
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Score `model` against the people of the public data sets, as `forgetlab benchmark` does.

    The perfect reader is scored with the same memory and seed. Each script is stored as it finishes, so after an
    interruption the same call resumes. A data set that fails is logged as a warning, and the others are returned.

    Args:
        model: As in `Study.run`: a name, a directory, a function from prompt to reply, or several of those. Without
            it, return the shipped reference results and the stored ones, and download nothing.
        memory: One run for each. The default is "full".
        dataset: Names from `list_datasets`. By default, all of them.
        participants: The number of people of each data set whose scripts the model takes. The default depends on the
            data set, and another number gives another `benchmark_version`.
        cluster: The address of a Dask scheduler, on whose workers to evaluate named models.
        progress: Whether to show a progress bar in a terminal or a notebook.
        **settings: wording, seed and the other model settings of `Study.run`.

    Returns:
        A row for each data set, model and memory, with the columns of `forgetlab benchmark --json`. They include
        `distance`, `ceiling`, `constant`, `reader_distance`, `verdict`, `effects` and `benchmark_version`.

    Raises:
        UserError: If a setting is invalid, or no data set could be scored.

    Example:
        >>> scores = forgetlab.run_benchmark(my_agent.complete, memory=["full", "window:k=10"])
        >>> scores[["dataset", "model", "memory", "distance", "ceiling", "verdict"]]
    """
    model_names, functions = name_models(model)
    request = _build_request(model_names, dataset, participants, {"memory": memory} | settings)
    if model is None and participants is None:
        return tabulate_scorecards(list_all_scorecards(request.datasets))
    with show_progress(enabled=progress) as on_progress:
        outcome = execute_benchmark(request, functions, on_progress, cluster=cluster)
    _log_errors(outcome.errors)
    return tabulate_scorecards(outcome.rows)


@translate_errors()
def estimate_benchmark_cost(
    model: Models, *, dataset: OneOrMore[str] | None = None, participants: int | None = None, **settings: Any
) -> CostEstimate:
    """Load the data sets and estimate what `run_benchmark` would cost, as `forgetlab benchmark --estimate` does.

    Args:
        model: As in `run_benchmark`, but not a function.
        dataset: As in `run_benchmark`.
        participants: As in `run_benchmark`.
        **settings: memory, wording, seed and the other model settings of `run_benchmark`.

    Returns:
        The object of `Study.estimate_cost`, for all data sets together.

    Raises:
        UserError: If a setting is invalid, `model` is a function, or no data set could be loaded.

    Example:
        >>> print(forgetlab.estimate_benchmark_cost("my-model", server="http://127.0.0.1:8080/v1", chat=True))
    """
    model_names, functions = name_models(model)
    if functions:
        raise UserError("The cost of a Python function cannot be estimated; give a model's name.")
    estimate = estimate_benchmark(_build_request(model_names, dataset, participants, settings))
    _log_errors(estimate.errors)
    return estimate.cost

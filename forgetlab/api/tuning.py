"""Tuning a memory: to several studies or data sets at once, and the methods of `Study`."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from forgetlab.api.arguments import OneOrMore, to_columns, to_list, to_plain_value, to_where
from forgetlab.api.messages import translate_errors
from forgetlab.api.study_runs import RunMethods, name_models
from forgetlab.models.function import FunctionModel, ModelFunction, create_function_source
from forgetlab.reports.progress import show_progress
from forgetlab.services.cost_estimation import CostEstimate
from forgetlab.services.factors import resolve_series_filter
from forgetlab.services.results import load_study_results
from forgetlab.services.runs import estimate_runs
from forgetlab.services.search import build_tuning_sweep, list_search_sweeps, resolve_grid
from forgetlab.services.tuning import select_best_memories
from forgetlab.study.sweeps import TuningGrid
lazy from forgetlab.api.study_analysis import warn_about_replies
lazy from forgetlab.services.memory_tuning.cost import estimate_tuning
lazy from forgetlab.services.memory_tuning.execution import execute_tuning
lazy from forgetlab.services.memory_tuning.planning import plan_tuning
lazy from forgetlab.services.memory_tuning.request import TuningRequest, build_request

GRID_SETTINGS = ("k", "rate", "kernel")
FILTER_SETTINGS = ("where", "by")
"""They apply to a grid and to a search."""


def _build_request(studies: list[str], model_name: str, settings: Mapping[str, Any]) -> TuningRequest:
    filters = {name: to_where(settings[name]) for name in ("where", "report_where") if settings.get(name) is not None}
    other_settings = to_plain_value({name: value for name, value in settings.items() if name not in filters})
    return build_request(
        **other_settings | filters | {"studies": studies, "model": model_name, "by": to_columns(settings.get("by"))}
    )


def _resolve_grid(settings: Mapping[str, Any], *, is_requested: bool) -> TuningGrid | None:
    grid_settings = {name: settings.get(name) for name in GRID_SETTINGS}
    grid_settings |= {name: to_list(settings[name]) for name in ("k", "rate") if settings.get(name) is not None}
    search_settings = {name: value for name, value in settings.items() if name not in GRID_SETTINGS + FILTER_SETTINGS}
    return resolve_grid(to_plain_value(grid_settings), search_settings, is_requested=is_requested)


def _search_memories(
    request: TuningRequest, functions: Mapping[str, ModelFunction | FunctionModel], cluster: str, *, progress: bool
) -> pd.DataFrame:
    with show_progress(enabled=progress) as on_progress:
        result = execute_tuning(request, on_progress, functions=functions, cluster=cluster)
    for message in dict.fromkeys([*group.warnings for group in result.groups]):
        warnings.warn(message, stacklevel=4)  # Above the public function and translate_errors.
    return result.to_frame()


@translate_errors()
def tune_memory(
    studies: OneOrMore[str],
    model: str | ModelFunction = "",
    *,
    cluster: str = "",
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Find one memory setting for several studies or public data sets, as `forgetlab tune A B` does.

    Args:
        studies: Their names. A public data set is loaded if necessary, and keeps the benchmark's fixed halves.
        model: As in `Study.tune`. By default, the first model of `studies`.
        cluster: As in `Study.run`.
        progress: As in `Study.run`.
        **settings: memory, objective, budget, where, report_where, by, finalists, confirmation_scripts and
            report_scripts, as in `Study.tune`.

    Returns:
        The table of `Study.tune`, with rows for each study.

    Raises:
        UserError: If a setting is invalid, a study has too few scripts, or a run failed.

    Example:
        >>> forgetlab.tune_memory(["hopper-cued-recall", "wang-n-back"], "builtin:perfect-reader", memory="activation")
    """
    model_names, functions = name_models(model or None)
    request = _build_request(to_list(studies), model_names[0] if model_names else "", settings)
    return _search_memories(request, functions, cluster, progress=progress)


@translate_errors()
def estimate_tuning_cost(studies: OneOrMore[str], model: str = "", **settings: Any) -> CostEstimate:
    """Estimate what `tune_memory` would cost, and evaluate nothing, as `forgetlab tune A B --estimate` does.

    Args:
        studies: As in `tune_memory`.
        model: As in `tune_memory`, but not a function.
        **settings: As in `tune_memory`.

    Returns:
        The object of `Study.estimate_cost`, for all studies together.

    Example:
        >>> print(forgetlab.estimate_tuning_cost(["pilot", "replication"], "my-model"))
    """
    return estimate_tuning(_build_request(to_list(studies), model, settings)).cost


class TuningMethods(RunMethods):
    def _find_model_name(self, model: str | ModelFunction) -> str:
        """Return the stored name of a model."""
        if not callable(model):
            return model
        registered_names = [name for name, registered in self._functions.items() if registered.function == model]
        return registered_names[0] if registered_names else create_function_source(model)

    def _get_function_models(self, model: str | ModelFunction, model_name: str) -> dict[str, FunctionModel]:
        if callable(model):
            return self._register_functions({model_name: model})
        return self._get_unchanged_functions([model_name])

    @translate_errors()
    def tune(
        self,
        model: str | ModelFunction = "",
        *,
        memory: OneOrMore[str] | None = None,
        objective: str | None = None,
        budget: float | None = None,
        where: Mapping[str, Any] | None = None,
        report_where: Mapping[str, Any] | None = None,
        by: OneOrMore[str] | None = None,
        finalists: int | None = None,
        confirmation_scripts: int | None = None,
        report_scripts: int | None = None,
        grid: bool = False,
        k: OneOrMore[int] | None = None,
        rate: OneOrMore[float] | None = None,
        kernel: str | None = None,
        cluster: str = "",
        progress: bool = True,
        repeat_outdated: bool = False,
    ) -> pd.DataFrame:
        """Find the memory that is closest to participants, or most accurate, as `forgetlab tune` does.

        It searches with the perfect reader and confirms with the model on half of the scripts, and reports on the
        other half. Each script is stored as it finishes, so after an interruption the same call resumes.

        Args:
            model: A model's name, its function, or "builtin:perfect-reader". By default, the study's first model.
            memory: The families to search, such as "activation", "pmp:kernel=power" or "window:k=2..40". By default
                window, uniform, pmp and activation.
            objective: "humans", the default, or "accuracy", which needs no participants.
            budget: For "accuracy", the mean tokens of a prompt. By default, those of "window:k=10".
            where: As in `fit_curves`.
            report_where: Report on these responses in place of those of `where`, to predict another condition.
            by: Columns to split by. Each group gets its own selection.
            finalists: The number of settings that the model confirms; 3 by default.
            confirmation_scripts: The tuning scripts that it takes with each, and to calibrate; 4 by default.
            report_scripts: The most held-out scripts; by default 20, or 200 for the perfect reader.
            grid: Whether to run the model on a whole grid, in place of a search. `k`, `rate` and `kernel` imply it.
            k: The grid's numbers of events to keep, for the window, the uniform sample and PMP.
            rate: The grid's rates of PMP.
            kernel: The grid's kernel of PMP: "exponential" or "power".
            cluster: As in `run`.
            progress: As in `run`.
            repeat_outdated: For a grid, as in `run`.

        Returns:
            A row for each task and candidate: its `memory` and `tuning_distance`, and on the held-out scripts its
            `distance`, `level` and `shape`, each with `_low` and `_high`, and its `verdict`. A search adds `is_winner`,
            `predicted_distance` and the references, and reports only the winner of a language model. With "accuracy",
            `accuracy` replaces `distance` in these names.

        Raises:
            UserError: If a setting is invalid, the study has too few scripts, or a run failed.

        Example:
            >>> study.tune(memory=["window", "activation"]).query("is_winner")
            >>> study.tune(k=[2, 5, 10], rate=[0.1, 0.3])
        """
        settings = {
            "memory": memory,
            "objective": objective,
            "budget": budget,
            "where": where,
            "report_where": report_where,
            "by": by,
            "finalists": finalists,
            "confirmation_scripts": confirmation_scripts,
            "report_scripts": report_scripts,
        }
        model_name = self._find_model_name(model)
        tuning_grid = _resolve_grid(settings | {"k": k, "rate": rate, "kernel": kernel}, is_requested=grid)
        if tuning_grid is None:
            request = _build_request([self.name], model_name, settings)
            function_models = self._get_function_models(model, plan_tuning(request)[0].model.name)
            return _search_memories(request, function_models, cluster, progress=progress)
        sweep = build_tuning_sweep(self.name, tuning_grid, model_name)
        series_filter = resolve_series_filter(load_study_results(self.name), to_where(where), to_columns(by))
        self._evaluate_sweeps(
            list_search_sweeps(self.name, sweep),
            self._get_function_models(model, sweep.name),
            None,
            cluster=cluster,
            progress=progress,
            repeat_outdated=repeat_outdated,
        )
        results = load_study_results(self.name)
        warn_about_replies(results)
        return select_best_memories(results, series_filter)

    @translate_errors()
    def estimate_tuning_cost(self, model: str = "", *, grid: bool = False, **settings: Any) -> CostEstimate:
        """Estimate what `tune` would cost, and change nothing, as `forgetlab tune --estimate` does.

        Args:
            model: As in `tune`.
            grid: As in `tune`.
            **settings: The settings of `tune` that describe the search or the grid.

        Returns:
            As `estimate_cost`.
        """
        if tuning_grid := _resolve_grid(settings, is_requested=grid):
            sweep = build_tuning_sweep(self.name, tuning_grid, model)
            return estimate_runs(self.name, list_search_sweeps(self.name, sweep))
        return estimate_tuning_cost(self.name, model, **settings)

"""The fair test of PMP and other memories."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from forgetlab.api.arguments import to_plain_value
from forgetlab.api.messages import translate_errors, translate_message
from forgetlab.api.study_runs import Models, build_sweeps, name_models
from forgetlab.core.errors import UserError
from forgetlab.reports.progress import show_progress
from forgetlab.services.cost_estimation import CostEstimate
from forgetlab.services.fair_test.execution import estimate_fair_test, execute_fair_test, plan_fair_test
from forgetlab.study.fair_test import FairTestDesign, load_design
from forgetlab.study.sweeps import ModelSweep

type DesignSource = str | os.PathLike[str] | Mapping[str, Any] | None


def _load_design(source: DesignSource) -> FairTestDesign:
    if isinstance(source, str | os.PathLike):
        return load_design(Path(source))
    if source is not None and not isinstance(source, Mapping):
        raise UserError(f"design must be the path of a TOML file, or a dict; got {source!r:.60}.")
    return load_design(to_plain_value(source))


def _build_sweeps(model_names: list[str], settings: dict[str, Any]) -> list[ModelSweep]:
    for name in settings.keys() & {"memory", "script_limit"}:
        raise UserError(f"`{name}` does not apply to the fair test, whose `design` sets the memories and scripts.")
    return build_sweeps(model_names, settings)


@translate_errors()
def run_fair_test(
    model: Models,
    *,
    scripts: int | None = None,
    primary: bool = False,
    design: DesignSource = None,
    cluster: str = "",
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Compare tuned memories with a baseline memory at equal mean prompt tokens, as `forgetlab fair-test` does.

    Each script is stored as it finishes, so after an interruption the same call resumes. A run that fails is logged
    as a warning, and the others are returned.

    Args:
        model: As in `Study.run`: a name, a directory, a function from prompt to reply, or several of those.
        scripts: The number of held-out scripts of each task. The default is the design's.
        primary: Whether to evaluate only the primary contrast.
        design: A TOML file or a dict. The default is the example that `forgetlab fair-test --example` prints.
        cluster: The address of a Dask scheduler, on whose workers to evaluate named models.
        progress: Whether to show a progress bar in a terminal or a notebook.
        **settings: wording, seed and the other model settings of `Study.run`, except memory.

    Returns:
        A row for each task, memory and model, with the columns of `forgetlab fair-test --json`. They include `role`,
        `difference`, `low`, `high`, `outcome` and `tokens_match`.

    Raises:
        UserError: If a setting is invalid, or no run has responses.

    Example:
        >>> contrasts = forgetlab.run_fair_test("builtin:perfect-reader", scripts=20, primary=True)
        >>> contrasts[["task", "memory", "difference", "low", "high", "outcome"]]
    """
    model_names, functions = name_models(model)
    fair_design, sweeps = _load_design(design), _build_sweeps(model_names, settings)
    with show_progress(enabled=progress) as on_progress:
        plan = plan_fair_test(
            fair_design, sweeps, to_plain_value(scripts), primary_only=primary, on_progress=on_progress
        )
        outcome = execute_fair_test(plan, functions, on_progress, cluster=cluster)
    for error in outcome.errors:
        logging.getLogger(__name__).warning(translate_message(error))
    return outcome.contrasts


@translate_errors()
def estimate_fair_test_cost(
    model: Models, *, scripts: int | None = None, primary: bool = False, design: DesignSource = None, **settings: Any
) -> CostEstimate:
    """Tune the memories and estimate what `run_fair_test` would cost, as `forgetlab fair-test --estimate` does.

    Args:
        model: As in `run_fair_test`, but not a function.
        scripts: As in `run_fair_test`.
        primary: As in `run_fair_test`.
        design: As in `run_fair_test`.
        **settings: The model settings of `run_fair_test`.

    Returns:
        The object of `Study.estimate_cost`, for all tasks together.

    Raises:
        UserError: If a setting is invalid, or `model` is a function.

    Example:
        >>> print(forgetlab.estimate_fair_test_cost("HuggingFaceTB/SmolLM2-360M-Instruct", scripts=20, primary=True))
    """
    model_names, functions = name_models(model)
    if functions:
        raise UserError("The cost of a Python function cannot be estimated; give a model's name.")
    sweeps = _build_sweeps(model_names, settings)
    return estimate_fair_test(
        plan_fair_test(_load_design(design), sweeps, to_plain_value(scripts), primary_only=primary)
    )

"""The sweep of a grid of memory policies, which is compared with participants."""

from collections.abc import Mapping

from forgetlab.core.errors import UserError, convert_validation_errors, create_unknown_name_error
from forgetlab.models.spec import ModelSource
from forgetlab.services.run_status import load_answered_script_numbers
from forgetlab.services.studies import get_study
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import ModelSweep, TuningGrid
lazy from forgetlab.services.memory_tuning.splits import MIN_HALF_SCRIPTS, split_study_scripts
lazy from forgetlab.services.results import load_study_results
lazy from forgetlab.services.tuning import MIN_TUNING_SCRIPTS


def resolve_grid(
    grid_settings: Mapping[str, object], search_settings: Mapping[str, object], *, is_requested: bool
) -> TuningGrid | None:
    """Return the grid if it is requested or has a setting, or None for a search. Settings that are None are omitted."""
    stated_settings = {name: value for name, value in grid_settings.items() if value is not None}
    if not (is_requested or stated_settings):
        return None
    for name, value in search_settings.items():
        if value is not None:
            raise UserError(
                f"--{name.replace('_', '-')} applies to a search, and --{next(iter(stated_settings), 'grid')} to a "
                "grid; give only one of them. A search takes its ranges as in window:k=2..40."
            )
    with convert_validation_errors():
        return TuningGrid.model_validate(stated_settings)


def index_sweeps_by_label(study: Study) -> dict[str, ModelSweep]:
    """Return the first sweep of each model by its name, and those with other settings by a label that names them."""
    sweeps_by_label: dict[str, ModelSweep] = {}
    seen_labels = set()
    for sweep in study.model:
        settings = ["chat" if sweep.chat else "no chat", *sweep.describe_reply_settings(), sweep.server]
        label = " · ".join(filter(None, [sweep.name, *settings]))
        if label not in seen_labels:
            seen_labels.add(label)
            sweeps_by_label[label if sweep.name in sweeps_by_label else sweep.name] = sweep
    return sweeps_by_label


def list_search_sweeps(name: str, tuning_sweep: ModelSweep) -> list[ModelSweep]:
    """Return `tuning_sweep` and the study's sweeps of the same model, since a search uses only their common scripts."""
    source_fields = set(ModelSource.model_fields) - {"key_variable", "concurrency"}
    source = tuning_sweep.model_dump(include=source_fields)
    stored_sweeps = [sweep for sweep in get_study(name).study.model if not sweep.script_numbers]
    return [tuning_sweep, *(sweep for sweep in stored_sweeps if sweep.model_dump(include=source_fields) == source)]


def build_tuning_sweep(name: str, grid: TuningGrid, model_name: str = "") -> ModelSweep:
    """Return the sweep of `grid` over the study's model `model_name`, or over its first model.

    `model_name` is a key of `index_sweeps_by_label`.

    Raises UserError if the study has no task to tune on, no such model, or too few answered scripts.
    """
    study = get_study(name).study
    if not any(task.has_curve and task.is_replayable for task in study.task):
        raise UserError("Tuning needs a task with right answers at several lags, which models can be evaluated on.")
    if not study.model:
        raise UserError(
            f"The study {study.name!r} has no models; add one with `forgetlab run {study.name} --model NAME`."
        )
    first_sweeps = index_sweeps_by_label(study)
    if model_name and model_name not in first_sweeps:
        raise create_unknown_name_error("model in this study called", model_name, first_sweeps)
    answered_count = len(load_answered_script_numbers(study.name))
    if answered_count < MIN_TUNING_SCRIPTS:
        raise UserError(
            f"Tuning needs at least {MIN_TUNING_SCRIPTS} scripts that people took; {study.name!r} has {answered_count}."
        )
    split = split_study_scripts(load_study_results(study.name))
    if min(len(split.tuning), len(split.held_out)) < MIN_HALF_SCRIPTS:
        raise UserError(
            f"Tuning needs at least {MIN_HALF_SCRIPTS} scripts that people took in each of two halves that share no "
            f"person; those of {study.name!r} have {len(split.tuning)} and {len(split.held_out)}."
        )
    return grid.apply_to(first_sweeps[model_name or study.model[0].name])

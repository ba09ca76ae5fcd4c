"""A model's accuracy with the target kept and dropped, from a stored run or else from a short new one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from forgetlab.analysis.reply_counts import VerdictStatus
from forgetlab.models.interface import Model
from forgetlab.services.memory_search.objectives import Term
from forgetlab.services.memory_search.studies import SimulationSettings, iterate_surrogates
from forgetlab.services.memory_search.surrogate import Calibration, estimate_calibration
from forgetlab.services.memory_tuning.model_runs import ModelRunner, RunResponses, select_run_responses
from forgetlab.services.memory_tuning.planning import TargetScripts
from forgetlab.services.run_status import Run, list_runs, map_script_selections
from forgetlab.tasks.base import AnalysisType

CALIBRATION_MEMORY = "pmp:k=10,rate=0.15"
MIN_CALIBRATION_TARGETS = 20
"""A stored run suffices if each task has this many scored targets that were kept, and as many that were dropped."""


class CalibrationSource(StrEnum):
    NONE = auto()
    """The model is the perfect reader, or no task has right answers."""
    STORED_RUN = auto()
    CALIBRATION_RUN = auto()


@dataclass(frozen=True)
class TargetCalibration:
    source: CalibrationSource = CalibrationSource.NONE
    memory: str = ""
    script_count: int = 0
    calibrations: Mapping[tuple[str, str], Calibration] = field(default_factory=dict)
    """By the label and the condition of each task."""

    def find_calibration(self, term: Term) -> Calibration | None:
        """A task of a condition that was not tuned on takes the calibration of a task with its label."""
        task = term.surrogate.task
        similar = (calibration for (label, _), calibration in self.calibrations.items() if label == task.label)
        return self.calibrations.get((task.label, task.condition)) or next(similar, None)


def calibrate_to_responses(
    scripts: TargetScripts, responses: RunResponses, source: CalibrationSource
) -> TargetCalibration:
    run_spec, numbers = responses.run.plan, responses.script_numbers
    settings = SimulationSettings((run_spec.seed,), run_spec.filler)
    surrogates = iterate_surrogates(
        responses.run.study, numbers, settings, task_labels=list_scored_labels(scripts), apply_stops=False
    )
    calibrations = {
        (surrogate.task.label, surrogate.task.condition): estimate_calibration(
            surrogate, run_spec.load_memory(), responses.rows
        )
        for _, surrogate in surrogates
    }
    return TargetCalibration(source, run_spec.memory, len(numbers), calibrations)


def list_scored_labels(scripts: TargetScripts) -> list[str]:
    """Return the labels of the tasks that the model's accuracy can calibrate."""
    target = scripts.target
    tasks = target.run_study.get_tasks_by_label()
    if target.model.is_baseline:
        return []
    return [label for label in target.task_labels if tasks[label].analysis_type is not AnalysisType.DRIFT]


def _count_calibration_targets(scripts: TargetScripts, responses: RunResponses) -> int:
    """Return the size of the smallest class of kept or dropped targets, over the tasks."""
    rows = responses.rows[responses.rows["excluded"].isna() & responses.rows["correct"].notna()]
    return min(
        int(((rows["task"] == label) & (rows["target_in_context"] == is_kept)).sum())
        for label in list_scored_labels(scripts)
        for is_kept in (True, False)
    )


def find_stored_responses(scripts: TargetScripts, function_models: Mapping[str, Model]) -> RunResponses | None:
    """Return the tuning responses of the model's most informative run, or None if none suffices.

    Runs that tuning added do not count. They would change the calibration, so an interrupted search would not resume.
    """
    target = scripts.target
    selections, function_model = map_script_selections(target.run_study), function_models.get(target.model.name)
    run_spec = target.build_run_spec("full")

    def is_usable(run: Run) -> bool:
        same_model = run.plan.model_copy(update={"memory": "full", "memory_version": "", "seed": run_spec.seed})
        return (
            run.listed
            and not (run.outdated or run.error)
            and same_model.compute_key() == run_spec.compute_key()
            and selections[run.plan.compute_key()].limit != 0
            and (function_model is None or run.revision == function_model.revision)
        )

    candidates = [
        select_run_responses(run, [number for number in scripts.tuning if number in run.done])
        for run in list_runs(target.run_study.name)
        if is_usable(run)
    ]
    counted = [(_count_calibration_targets(scripts, responses), responses) for responses in candidates]
    sufficient = [
        (count, responses)
        for count, responses in counted
        if count >= MIN_CALIBRATION_TARGETS and responses.count_replies()["verdict_status"] == VerdictStatus.ALLOWED
    ]
    return max(sufficient, key=lambda pair: pair[0])[1] if sufficient else None


def calibrate_target(scripts: TargetScripts, runner: ModelRunner) -> TargetCalibration:
    """Only tuning scripts are read or evaluated."""
    if not list_scored_labels(scripts):
        return TargetCalibration()
    if responses := find_stored_responses(scripts, runner.function_models):
        return calibrate_to_responses(scripts, responses, CalibrationSource.STORED_RUN)
    runs = runner.evaluate_memories("calibration", scripts.target, [CALIBRATION_MEMORY], scripts.confirmation)
    return calibrate_to_responses(scripts, runs[CALIBRATION_MEMORY], CalibrationSource.CALIBRATION_RUN)

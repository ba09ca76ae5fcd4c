"""The real runs of tuning: ordinary runs of a study, each limited to a few scripts by `script_numbers`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import pandas as pd

from forgetlab.analysis.reply_counts import EXCLUDED_STATUSES, REPLY_COUNT_COLUMNS, count_replies
from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError
from forgetlab.evaluation.dask_executor import DaskExecutor
from forgetlab.evaluation.executors import FunctionExecutor, LocalExecutor
from forgetlab.models.interface import Model
from forgetlab.services.execution import report_progress
from forgetlab.services.memory_tuning.targets import TuningTarget
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.services.results import load_study_results
from forgetlab.services.run_status import Run, list_runs
from forgetlab.services.runs import activate_runs, evaluate_pending_runs
from forgetlab.services.studies import remove_models
from forgetlab.study.sweeps import TuningStage

STAGE_ACTIVITIES: frozendict[TuningStage, str] = frozendict(
    {"calibration": "Calibrating", "confirmation": "Confirming", "held-out": "Held-out scripts"}
)


@dataclass(frozen=True)
class RunResponses:
    run: Run
    script_numbers: Sequence[int]
    rows: pd.DataFrame
    """The run's responses to `script_numbers`, and to no other script that it may have taken."""

    @property
    def has_answers(self) -> bool:
        return not self.rows["reply_status"].isin(EXCLUDED_STATUSES).all()

    def count_replies(self) -> dict[str, object]:
        """Return the values of REPLY_COUNT_COLUMNS, except the accuracies."""
        rows = self.rows.assign(has_target=True, trial=self.rows.groupby(["task", "trial"]).ngroup())
        (counts,) = count_replies(rows, ["run"]).to_dict("records")
        return {name: counts[name] for name in REPLY_COUNT_COLUMNS if not name.startswith("accuracy")}


def select_run_responses(run: Run, script_numbers: Sequence[int]) -> RunResponses:
    rows = load_study_results(run.study).responses
    return RunResponses(run, script_numbers, rows[rows["run"].isin([run.id]) & rows["script"].isin(script_numbers)])


class ModelRunner:
    """Evaluates every stage with one executor, so that a local model is loaded once."""

    def __init__(
        self, stack: ExitStack, function_models: Mapping[str, Model], cluster: str, on_progress: ProgressCallback | None
    ) -> None:
        """`stack` closes the executor."""
        self.function_models, self._on_progress = function_models, on_progress
        address = cluster or load_config().cluster
        executor = FunctionExecutor(function_models) if function_models else None
        self._executor = executor or stack.enter_context(closing(DaskExecutor(address) if address else LocalExecutor()))

    def evaluate_memories(
        self, stage: TuningStage, target: TuningTarget, memories: Sequence[str], script_numbers: Sequence[int]
    ) -> dict[str, RunResponses]:
        """Evaluate what is missing, and return the responses by memory. Raise UserError if there is no answer."""
        study_name, sweep = target.run_study.name, target.build_sweep(memories, script_numbers, stage)
        memories_by_key = {target.build_run_spec(memory).compute_key(): memory for memory in memories}

        def list_limited_runs() -> list[Run]:
            """A run that the user requests too may miss other scripts, whose cost was not shown."""
            return [
                replace(
                    run,
                    missing=run.missing.intersection(script_numbers),
                    failed={number: error for number, error in run.failed.items() if int(number) in script_numbers},
                )
                for run in list_runs(study_name)
                if run.listed and run.plan.compute_key() in memories_by_key
            ]

        def report_stage(progress: Progress) -> None:
            if self._on_progress:
                self._on_progress(replace(progress, activity=f"{STAGE_ACTIVITIES[stage]}: {progress.activity}"))

        update = activate_runs(study_name, [sweep], None, self.function_models, memories_by_key)
        report_progress(evaluate_pending_runs(self._executor, list_limited_runs), report_stage)
        runs = list_limited_runs()
        if errors := dict.fromkeys([*run.list_errors() for run in runs]):
            if sweep not in update.before.model and not any(run.revision for run in runs):
                remove_models(study_name, [sweep])  # The model never loaded, so its name is most likely mistyped.
            raise UserError("\n".join(errors))
        if len(runs) < len(memories) or any(run.missing for run in runs):
            raise UserError(f"A run of {study_name!r} was paused or removed while it was tuned; tune again to resume.")
        responses = {memories_by_key[run.plan.compute_key()]: select_run_responses(run, script_numbers) for run in runs}
        if not any(run_responses.has_answers for run_responses in responses.values()):
            raise UserError(
                f"Every reply of {sweep.name!r} with {'; '.join(memories)} in {study_name!r} was refused, truncated or "
                "unparsed, so nothing can be tuned. Read its raw replies, and change its wording or reply settings."
            )
        return responses

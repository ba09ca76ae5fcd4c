"""The studies and data sets of a request: their halves, and the objective on any of their scripts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from forgetlab.analysis.levels import Where
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS
from forgetlab.evaluation.spec import RunSpec
from forgetlab.services.factors import describe_where
from forgetlab.services.memory_search.datasets import GENERATED_NUMBERS, DatasetTerms, Half
from forgetlab.services.memory_search.objectives import Objective
from forgetlab.services.memory_search.studies import (
    SimulationSettings,
    build_accuracy_objective,
    build_people_objective,
)
from forgetlab.services.memory_tuning.filters import get_filter_table
from forgetlab.services.memory_tuning.request import TuningObjective
from forgetlab.services.memory_tuning.splits import (
    MIN_HALF_SCRIPTS,
    ScriptSplit,
    split_generated_scripts,
    split_study_scripts,
)
from forgetlab.services.results import StudyResults
from forgetlab.services.studies import get_study
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import ModelSweep, TuningStage


@dataclass(frozen=True)
class TuningTarget:
    """One study or data set, with the model's settings in it."""

    results: StudyResults
    objective: TuningObjective
    model: ModelSweep
    where: Where
    report_where: Where

    @property
    def name(self) -> str:
        return self.results.name

    @property
    def is_dataset(self) -> bool:
        return self.results.study.imported and self.results.study.dataset in DATASETS

    @cached_property
    def run_study(self) -> Study:
        """The study in which the model runs. As in the scorecard, Wang's tasks are scored on generated scripts."""
        if self.is_dataset and self.objective is TuningObjective.HUMANS:
            return get_study(DATASETS[self.name].generated_study_name or self.name).study
        return self.results.study

    @property
    def task_labels(self) -> list[str]:
        return [label for label, task in self.run_study.get_tasks_by_label().items() if task.is_replayable]

    def build_sweep(
        self, memories: Sequence[str], script_numbers: Sequence[int], stage: TuningStage | None = None
    ) -> ModelSweep:
        """Return the model's sweep of `memories` on `script_numbers` alone, with its first wording, seed and filler."""
        model = self.run_study.resolve_wording(self.model)
        settings = model.model_dump(exclude={"plugins", "scripts", "script_limit"})
        settings |= {name: settings[name][:1] for name in ("wording", "seed", "filler")}
        settings |= {"memory": memories, "script_numbers": sorted(script_numbers), "tuning_stage": stage}
        return ModelSweep.model_validate(settings)

    def build_run_spec(self, memory: str) -> RunSpec:
        ((run_spec, _),) = self.run_study.model_copy(
            update={"model": (self.build_sweep([memory], ()),)}
        ).list_run_specs()
        return run_spec

    def select_rows(self, task: str, where: Where) -> pd.DataFrame:
        """Return the included responses of people, or for `accuracy` on generated scripts, the scripts' targets."""
        rows = get_filter_table(self.results, self.objective).select_rows(task, where, ()).rows
        return rows[rows["run"].isna() & rows["excluded"].isna()]

    def _select_targets(self, where: Where) -> pd.DataFrame:
        return pd.concat(self.select_rows(label, where) for label in self.task_labels)

    @cached_property
    def _uses_human_scripts(self) -> bool:
        return self.run_study.imported or (self.objective is TuningObjective.HUMANS and not self.is_dataset)

    @cached_property
    def _split(self) -> ScriptSplit:
        if self._uses_human_scripts:
            return split_study_scripts(self.results)
        if self.is_dataset:
            return ScriptSplit(GENERATED_NUMBERS[Half.TUNING], GENERATED_NUMBERS[Half.HELD_OUT])
        return split_generated_scripts(self.run_study)

    def list_scripts(self, half: Half) -> list[int]:
        """Return the numbers of the scripts of `half` that match its filter. Raise UserError if they are too few."""
        is_tuning = half is Half.TUNING
        numbers = list(self._split.tuning if is_tuning else self._split.held_out)
        where = self.where if is_tuning else self.report_where
        if numbers and (self._uses_human_scripts or (where and not self.is_dataset)):
            selected_numbers = set(self._select_targets(where)["script"].tolist())
            numbers = [number for number in numbers if number in selected_numbers]
        if len(numbers) < MIN_HALF_SCRIPTS:
            requirement, hint = "in each half", ""
            if self._uses_human_scripts:
                requirement = "that people took in each of two halves that share no person"
                hint = "" if where or self.run_study.imported else " The objective accuracy needs no people."
            raise UserError(
                f"Tuning needs at least {MIN_HALF_SCRIPTS} scripts {requirement}; the "
                f"{'tuning' if is_tuning else 'held-out'} half of {self.name!r} has {len(numbers)}"
                f"{f' with {describe_where(where)}' if where else ''}.{hint}"
            )
        return numbers

    def build_objective(self, half: Half, script_numbers: Sequence[int], seed_count: int = 1) -> Objective:
        """Return the objective on `script_numbers`, which are of `half`. The first seed is that of the model's runs.

        Its budget, if any, is a placeholder, since the targets of a request share theirs.
        """
        where = self.where if half is Half.TUNING else self.report_where
        run_spec, first_seed = self.build_run_spec("full"), self.model.seed[0]
        settings = SimulationSettings(range(first_seed, first_seed + seed_count), run_spec.filler)
        if self.objective is TuningObjective.ACCURACY:
            return build_accuracy_objective(
                self.name,
                script_numbers,
                settings,
                mean_tokens=1,
                wording=run_spec.wording,
                task_labels=self.task_labels,
                targets=self._select_targets(where) if where else None,
            )
        if not self.is_dataset:
            return build_people_objective(
                self.name, script_numbers, settings, task_labels=self.task_labels, where=where
            )
        dataset = DatasetTerms(self.name, settings)
        ranks = dataset.list_ranks(half)
        term = dataset.build_term(script_numbers if self.run_study.imported else ranks, script_numbers, where)
        if not term.has_people:
            raise UserError(f"The selected responses of {self.name} fill no cell of its profile; select more values.")
        return Objective([term])

"""The objective of resembling the people of the benchmark's data sets, by the scorecard's own measures."""

from collections import Counter
from collections.abc import Collection, Sequence
from enum import StrEnum, auto
from functools import cached_property

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.measures.registry import get_measure
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.levels import Where, list_levels, resolve_column, resolve_levels
from forgetlab.analysis.selection import UNSELECTED_REASON, match_rows
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import get_dataset
from forgetlab.services.factor_table import FactorTable
from forgetlab.services.memory_search.distances import ProfileTerm, WangSimulator, WangTerm
from forgetlab.services.memory_search.objectives import Objective
from forgetlab.services.memory_search.studies import SimulationSettings, build_design, iterate_surrogates
from forgetlab.services.memory_search.surrogate import Surrogate
from forgetlab.services.responses import load_responses
from forgetlab.services.scores import compute_task_scores
from forgetlab.services.studies import get_study

GENERATED_SCRIPT_COUNT = 50
"""For each half. The held-out half has scripts 1 to 50, as in the scorecard, and the tuning half the next 50."""


class Half(StrEnum):
    TUNING = auto()
    HELD_OUT = auto()


GENERATED_NUMBERS = frozendict(
    {
        Half.HELD_OUT: range(1, GENERATED_SCRIPT_COUNT + 1),
        Half.TUNING: range(GENERATED_SCRIPT_COUNT + 1, 2 * GENERATED_SCRIPT_COUNT + 1),
    }
)


def _match_target_rows(surrogate: Surrogate, where: Where) -> np.ndarray:
    """Return which rows of `surrogate` match `where`, as a user spelled it. Raise UserError for an unknown name."""
    rows = surrogate.rows
    columns = [resolve_column(name, list(rows.columns)) for name, _ in where]
    resolved = tuple(
        (column, resolve_levels(column, values, list_levels(rows[column])))
        for column, (_, values) in zip(columns, where, strict=True)
    )
    return match_rows(rows, resolved).to_numpy()


class DatasetTerms:
    """Builds terms for any subset of the people of one loaded data set, whose responses it reads once.

    A person is identified by their rank in the data set's fixed order, from 1, which is their first script's number.
    """

    def __init__(self, name: str, settings: SimulationSettings) -> None:
        self.dataset, self._settings = get_dataset(name), settings
        self.measure, self._study = get_measure(self.dataset.name), get_study(self.dataset.name).study
        responses = load_responses(self.dataset.name, include_raw_replies=False)
        self._factors = FactorTable(self._study, responses[responses["population"] == "human"], pd.DataFrame())
        self._simulators: dict[tuple[int, ...], WangSimulator] = {}

    def list_ranks(self, half: Half) -> range:
        held_out_count, count = self.dataset.held_out_count, self.dataset.participant_count
        return range(1, held_out_count + 1) if half is Half.HELD_OUT else range(held_out_count + 1, count + 1)

    def has_column(self, name: str) -> bool:
        try:
            self._factors.resolve_column(name)
        except UserError:
            return False
        return True

    @cached_property
    def _scores(self) -> pd.DataFrame | None:
        rows = self._factors.responses
        return compute_task_scores(self._study, self._study.task[0], rows) if self.dataset.generated_task else None

    def _select_people(self, ranks: Collection[int], where: Where) -> pd.DataFrame:
        rows = self._factors.responses
        participants = rows.loc[rows["script"].isin(ranks), "participant"]
        if where:
            rows = self._factors.select_rows(self._study.task[0].label, where, ()).rows
        return rows[rows["participant"].isin(participants)]

    def summarize_people(self, ranks: Collection[int], where: Where = ()) -> Sample:
        return self.measure.summarize_responses(self._select_people(ranks, where), None if where else self._scores)

    def _build_surrogate(self, study_name: str, script_numbers: Collection[int]) -> Surrogate:
        for _, surrogate in iterate_surrogates(study_name, script_numbers, self._settings):
            return surrogate
        raise UserError(f"The data set {self.dataset.name} has none of the selected people; load it again.")

    def _load_simulator(self, study_name: str, script_numbers: Collection[int]) -> WangSimulator:
        key = tuple(script_numbers)
        if key not in self._simulators:
            assert self.measure.wang_scale
            self._simulators[key] = WangSimulator(self._build_surrogate(study_name, key), self.measure.wang_scale)
        return self._simulators[key]

    def build_term(
        self, ranks: Collection[int], generated_numbers: Collection[int], where: Where = ()
    ) -> ProfileTerm | WangTerm:
        """Compare the people of `ranks` with the reader on their scripts, or on `generated_numbers` in Wang's tasks.

        Wang et al.'s score needs whole attempts, so with `where` their tasks use the distance between profiles too.
        """
        name, people = self.dataset.name, self.summarize_people(ranks, where)
        if generated_name := self.dataset.generated_study_name:
            simulator = self._load_simulator(generated_name, generated_numbers)
            if not where:
                return WangTerm(name, generated_name, simulator, people)
            is_selected = _match_target_rows(simulator.surrogate, where)
            design = pd.DataFrame({"excluded": np.where(is_selected, None, UNSELECTED_REASON)})  # type: ignore[call-overload]
            return ProfileTerm(name, generated_name, simulator.surrogate, self.measure, people, design)
        rows = self._select_people(ranks, where)
        script_numbers = set(ranks).intersection(rows["script"].tolist())
        surrogate = self._build_surrogate(name, script_numbers)
        design = build_design(surrogate, rows, self._factors.imported_columns)
        return ProfileTerm(name, name, surrogate, self.measure, people, design)

    def build_half_term(self, half: Half, where: Where = ()) -> ProfileTerm | WangTerm:
        return self.build_term(self.list_ranks(half), GENERATED_NUMBERS[half], where)


def combine_dataset_terms(terms: Sequence[ProfileTerm | WangTerm]) -> Objective:
    """Weight each source of data equally, and its data sets equally, so that Wang's five do not outweigh the others."""
    sources = [get_dataset(term.name).source for term in terms]
    source_counts = Counter(sources)
    for term, source in zip(terms, sources, strict=True):
        if not term.has_people:
            raise UserError(f"The selected responses of {term.name} fill no cell of its profile; select more values.")
        term.weight = 1 / source_counts[source]
    return Objective(terms)


def build_dataset_objective(
    names: Sequence[str],
    half: Half,
    settings: SimulationSettings = SimulationSettings(),  # noqa: B008
    *,
    where: Where = (),
) -> Objective:
    """Return the distance from one half of the people of the loaded data sets `names`.

    Each column of `where` restricts the data sets that have it. Raise UserError if none has.
    """
    datasets = [DatasetTerms(name, settings) for name in dict.fromkeys(map(str.lower, names))]
    if not datasets:
        raise UserError("Name at least one data set.")
    for column, _ in where:
        if not any(dataset.has_column(column) for dataset in datasets):
            raise UserError(f"None of the data sets {', '.join(names)} has the column {column!r}.")
    return combine_dataset_terms(
        [
            dataset.build_half_term(half, tuple(clause for clause in where if dataset.has_column(clause[0])))
            for dataset in datasets
        ]
    )

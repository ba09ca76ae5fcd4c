"""Scoring the stored runs of benchmark entries against the people of their data set."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial

import pandas as pd

from forgetlab.analysis.benchmark.agreement import compute_item_agreement
from forgetlab.analysis.benchmark.measures.registry import get_measure
from forgetlab.analysis.benchmark.results import DatasetScore, HumanLikeness
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.benchmark.scoring import score_held_out_people, score_sample
from forgetlab.analysis.reply_counts import EXCLUDED_STATUSES, VerdictStatus, count_replies
from forgetlab.datasets.catalog import Dataset, get_dataset
from forgetlab.services.benchmark.entries import (
    Entry,
    list_stored_entries,
    list_study_names,
    map_entry_runs,
)
from forgetlab.services.benchmark.planning import add_default_size_entries
from forgetlab.services.benchmark.rows import PEOPLE_MODEL, ReaderReference, ScorecardRow, SubjectKind
from forgetlab.services.benchmark.versions import StudyCoverage, Versions, compute_people_digest, compute_versions
from forgetlab.services.cache import LruCache
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.services.responses import load_responses
from forgetlab.services.run_status import Run
from forgetlab.services.scores import compute_task_scores
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study
from forgetlab.services.study_data import get_data_version

MAX_CACHED_DATASETS = 30

_rows_cache = LruCache[list[ScorecardRow]](MAX_CACHED_DATASETS)


class DatasetScorer:
    """Scores any number of subjects against one loaded data set, whose responses it reads once."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._measure = get_measure(dataset.name)
        self._study_names = list_study_names(dataset)
        self._scored_study_name = self._study_names[-1]
        """Generated scripts are scored where there are any, since a person's script ends where the person stopped."""
        self._responses: dict[str, pd.DataFrame] = {}
        self._people_samples: dict[int, Sample] = {}

    def _load_responses(self, study_name: str) -> pd.DataFrame:
        if study_name not in self._responses:
            self._responses[study_name] = load_responses(study_name, include_raw_replies=False)
        return self._responses[study_name]

    @cached_property
    def _people_rows(self) -> pd.DataFrame:
        responses = self._load_responses(self._dataset.name)
        return responses[responses["population"] == "human"]

    @cached_property
    def _people_digest(self) -> str:
        return compute_people_digest(self._people_rows)

    def _summarize_rows(self, study_name: str, rows: pd.DataFrame) -> Sample:
        study = get_study(study_name).study
        scores = compute_task_scores(study, study.task[0], rows) if self._dataset.generated_task else None
        return self._measure.summarize_responses(rows, scores)

    def _summarize_people(self, count: int) -> Sample:
        """Summarize every script of the first `count` people: those who have one of the first `count` scripts."""
        if count not in self._people_samples:
            rows = self._people_rows
            is_selected = rows["participant"].isin(rows.loc[rows["script"] <= count, "participant"])
            self._people_samples[count] = self._summarize_rows(self._dataset.name, rows[is_selected])
        return self._people_samples[count]

    def _select_run_rows(self, run: Run) -> pd.DataFrame:
        responses = self._load_responses(run.study)
        return responses[responses["run"].isin([run.id]) & responses["script"].isin(run.done)]

    def _list_script_numbers(self, study_name: str, size: int) -> Collection[int]:
        """An erased person's script is no longer requested."""
        numbers = set(range(1, size + 1))
        return (
            numbers.intersection(self._people_rows["script"].tolist()) if study_name == self._dataset.name else numbers
        )

    def compute_current_versions(self, size: int, wording: str) -> Versions:
        """Return the versions that a complete run of `size` and `wording` would have if it started now."""
        coverages = [
            StudyCoverage(name, self._list_script_numbers(name, size), get_study(name).study.get_templates(wording))
            for name in self._study_names
        ]
        return compute_versions(self._people_digest, size, coverages)

    def score_people(self, size: int, wording: str) -> ScorecardRow | None:
        """Score `size` people of the second half against the first. Return None if that half is too small."""
        dataset = self._dataset
        if size > dataset.participant_count - dataset.held_out_count:
            return None
        versions = self.compute_current_versions(size, wording)
        return ScorecardRow(
            dataset=dataset.name,
            model=PEOPLE_MODEL,
            memory="",
            wording=wording,
            subject_kind=SubjectKind.PEOPLE,
            benchmark_version=versions.benchmark_version,
            data_version=versions.data_version,
            size=size,
            score=score_held_out_people(self._measure, self._summarize_people(dataset.participant_count), size),
        )

    def score_entry(self, entry: Entry, runs: Mapping[str, Run]) -> ScorecardRow | None:
        """Score the runs of `entry`, from `map_entry_runs`. Return None if they have nothing to score yet."""
        if len(runs) < len(self._study_names) or not runs[self._scored_study_name].done or self._people_rows.empty:
            return None
        scored_run = runs[self._scored_study_name]
        scored_rows = self._select_run_rows(scored_run)
        people = self._summarize_people(max(entry.size, self._dataset.held_out_count))
        reply_counts = count_replies(scored_rows.assign(has_target=True), ["run"]).iloc[0]
        coverages = [
            StudyCoverage(name, runs[name].done, runs[name].plan.templates, runs[name].measurement_version)
            for name in self._study_names
        ]
        versions = compute_versions(self._people_digest, entry.size, coverages)
        model, memory, wording, variant = entry.subject_key
        row = ScorecardRow(
            dataset=self._dataset.name,
            model=model,
            memory=memory,
            wording=wording,
            variant=variant,
            subject_kind=SubjectKind.BASELINE if entry.sweep.is_baseline else SubjectKind.LANGUAGE_MODEL,
            benchmark_version=versions.benchmark_version,
            data_version=versions.data_version,
            size=entry.size,
            score=score_sample(self._measure, people, self._summarize_rows(scored_run.study, scored_rows)),
            agreement=compute_item_agreement(
                self._measure, self._people_rows, self._select_run_rows(runs[self._dataset.name])
            ),
            reply_count=int(reply_counts["replies"]),
            excluded_reply_count=int(reply_counts[list(EXCLUDED_STATUSES)].sum()),
            verdict_status=VerdictStatus(reply_counts["verdict_status"]),
            is_complete=not any(run.missing or run.failed for run in runs.values()),
            note=entry.describe_tuning_overlap(),
            revision=scored_run.revision or "",
            seconds=sum(run.seconds for run in runs.values()),
        )
        return row if row.has_verdict else row.model_copy(update={"score": _withhold_verdict(row.score)})


def _withhold_verdict(score: DatasetScore) -> DatasetScore:
    distance_score = score.distance_score.model_copy(update={"verdict": HumanLikeness.CANNOT_TELL, "reason": None})
    return score.model_copy(update={"distance_score": distance_score})


def _add_reader_reference(row: ScorecardRow, reader_row: ScorecardRow | None) -> ScorecardRow:
    is_comparable = reader_row and reader_row.is_complete and reader_row.benchmark_version == row.benchmark_version
    if row.subject_kind is SubjectKind.BASELINE or not reader_row or not is_comparable:
        return row
    score = reader_row.score
    reader = ReaderReference(
        distance=score.distance_score.distance,
        wang_score=score.wang_score.score if score.wang_score else None,
        verdict=score.distance_score.verdict,
        curve=tuple(point.model for point in score.curve),
    )
    return row.model_copy(update={"reader": reader})


def _score_runs(dataset: Dataset, runs_by_entry: Mapping[Entry, Mapping[str, Run]]) -> list[ScorecardRow]:
    scorer = DatasetScorer(dataset)
    rows = {entry: row for entry, runs in runs_by_entry.items() if (row := scorer.score_entry(entry, runs))}
    rows_by_key = {(row.subject_key, row.size): row for row in rows.values()}
    return [
        _add_reader_reference(row, rows_by_key.get((entry.build_reader_entry().subject_key, entry.size)))
        for entry, row in rows.items()
    ]


@pin_snapshot()
def _score_dataset(dataset: Dataset, entries: Iterable[Entry]) -> list[ScorecardRow]:
    runs_by_entry = map_entry_runs(entries)
    run_states = [(run.id, run.measurement_version) for runs in runs_by_entry.values() for run in runs.values()]
    version = tuple(runs_by_entry), tuple(run_states), tuple(map(get_data_version, list_study_names(dataset)))
    # A study's preview key is random, so it distinguishes the same data set in different stores.
    key = get_study(dataset.name).preview_key
    return _rows_cache.get_or_compute(key, partial(_score_runs, dataset, runs_by_entry), version)


def score_entries(entries: Sequence[Entry], on_progress: ProgressCallback | None = None) -> list[ScorecardRow]:
    """Return the rows of `entries`, by data set. A model's row refers to its reader if that is among `entries`."""
    datasets = list(dict.fromkeys(entry.dataset for entry in entries))
    rows: list[ScorecardRow] = []
    for index, dataset in enumerate(datasets):
        if on_progress:
            on_progress(Progress(index, len(datasets), f"Scoring {dataset.name}"))
        rows += _score_dataset(dataset, (entry for entry in entries if entry.dataset == dataset))
    return rows


def list_stored_scorecards() -> list[ScorecardRow]:
    """Return a row for each stored entry that has results, and for a larger one also a row at the default size.

    A data set is scored again only when its data change.
    """
    return score_entries(add_default_size_entries(list_stored_entries()))


def score_people_beside(rows: Iterable[ScorecardRow]) -> list[ScorecardRow]:
    """Return a row of held-out people for each data set, size and wording among `rows`."""
    settings_by_dataset: dict[str, dict[tuple[int, str], None]] = {}
    for row in rows:
        settings_by_dataset.setdefault(row.dataset, {})[row.size, row.wording] = None
    people_rows = []
    for name, settings in settings_by_dataset.items():
        scorer = DatasetScorer(get_dataset(name))
        people_rows += [people_row for size, wording in settings if (people_row := scorer.score_people(size, wording))]
    return people_rows

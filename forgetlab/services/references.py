"""Each run's distance from participants, beside the human ceiling, a constant and the perfect reader."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import pandas as pd

from forgetlab.analysis.benchmark.results import Estimate
from forgetlab.analysis.references import compare_with_reference, score_likeness
from forgetlab.core.errors import UserError
from forgetlab.evaluation.spec import RunSpec
from forgetlab.services.intervals import list_interval_columns, name_interval
from forgetlab.services.reader_scores import (
    PROBE_KEYS,
    ScriptReader,
    find_reader_run,
    get_reader_key,
    select_stored_scores,
)
from forgetlab.services.reply_counts import list_withheld_series
from forgetlab.services.results import StudyResults

MAX_READER_EVALUATIONS = 300
"""The most pairs of a reader and a script that one comparison of a task evaluates in memory."""
MAX_READER_COST = 15_000_000
"""The limit on the sum of their `ScriptReader.estimate_cost`, which allows fewer of long scripts."""
MIN_READER_SCRIPTS = 10
"""A run is compared with its reader on at least this many scripts, or on all that it has."""
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

REFERENCE_DEFAULTS = frozendict(
    human_likeness=None,
    likeness_reason=None,
    **dict.fromkeys(
        ("ceiling", "ceiling_p95", "constant", *list_interval_columns("advantage_over_constant")), math.nan
    ),
    reader_status=None,
    reader_error=None,
    reader_scripts=0,
    **dict.fromkeys(("reader_distance", *list_interval_columns("advantage_over_reader")), math.nan),
    reader_verdict=None,
)
"""The columns of the references, with their values for a run that has no matched probe."""


class ReaderStatus(StrEnum):
    """Where a run's perfect reader comes from, or why it has none."""

    STORED = "stored"
    COMPUTED = "computed"
    IS_READER = "is_reader"
    IMPORTED = "imported"
    UNAVAILABLE = "unavailable"
    OVER_LIMIT = "over_limit"


class ReaderVerdict(StrEnum):
    """The run's distance from people against the perfect reader's."""

    CLOSER = "closer"
    FURTHER = "further"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class MatchedRun:
    """One series of a run."""

    run_id: int
    rows: pd.DataFrame
    """The result of `match_probes` for its participants and itself."""

    def list_scripts(self) -> list[int]:
        """Return its script numbers in an order whose every prefix is spread evenly over them.

        A new script changes at most one member of a prefix, so the reader's cached scores remain in use.
        """
        return sorted(self.rows["script"].unique().tolist(), key=lambda number: number * GOLDEN_RATIO % 1)


@dataclass(frozen=True)
class _Reader:
    status: ReaderStatus
    scores: pd.DataFrame | None = field(default=None, repr=False)
    error: str | None = None


def allocate_reader_scripts(
    requests: Mapping[str, tuple[Hashable, list[int]]], max_evaluations: int
) -> dict[str, list[int]]:
    """Return the scripts on which to evaluate each series' reader, within `max_evaluations` in total.

    `requests` has each series' reader key and scripts, the closest series first. The first MIN_READER_SCRIPTS are
    granted in that order, so a later series may get none. The others then take turns to add one script each.
    """
    evaluations: set[tuple[Hashable, int]] = set()

    def reserve_evaluations(reader_key: Hashable, numbers: Collection[int]) -> bool:
        new_evaluations = {(reader_key, number) for number in numbers} - evaluations
        is_within_limit = len(evaluations) + len(new_evaluations) <= max_evaluations
        if is_within_limit:
            evaluations.update(new_evaluations)
        return is_within_limit

    granted = {
        series: (reader_key, numbers)
        for series, (reader_key, numbers) in requests.items()
        if reserve_evaluations(reader_key, numbers[:MIN_READER_SCRIPTS])
    }
    for index in range(MIN_READER_SCRIPTS, max_evaluations):
        for reader_key, numbers in granted.values():
            reserve_evaluations(reader_key, numbers[index : index + 1])
    return {
        series: [number for number in numbers if (reader_key, number) in evaluations]
        for series, (reader_key, numbers) in granted.items()
    }


def _load_readers(results: StudyResults, task: str, runs: Mapping[str, MatchedRun]) -> dict[str, _Reader]:
    specs_by_id = {run.id: run.plan for run in results.runs}
    readers: dict[str, _Reader] = {}
    pending_specs: dict[str, RunSpec] = {}
    for series, run in runs.items():
        run_spec = specs_by_id[run.run_id]
        if run_spec.imported:
            readers[series] = _Reader(ReaderStatus.IMPORTED)
        elif run_spec.source.is_baseline:
            readers[series] = _Reader(ReaderStatus.IS_READER)
        elif reader_id := find_reader_run(results, run_spec, run.list_scripts()):
            readers[series] = _Reader(ReaderStatus.STORED, select_stored_scores(results, task, reader_id))
        else:
            pending_specs[series] = run_spec
    if not pending_specs:
        return readers
    script_reader = ScriptReader(results, task)
    requests = {series: (get_reader_key(spec), runs[series].list_scripts()) for series, spec in pending_specs.items()}
    cost = max(script_reader.estimate_cost(spec, min(requests[series][1])) for series, spec in pending_specs.items())
    max_evaluations = min(max(MAX_READER_COST // cost, MIN_READER_SCRIPTS), MAX_READER_EVALUATIONS)
    scripts_by_series = allocate_reader_scripts(requests, max_evaluations)
    for series, run_spec in pending_specs.items():
        if series not in scripts_by_series:
            readers[series] = _Reader(ReaderStatus.OVER_LIMIT)
            continue
        try:
            scores = script_reader.load_scores(run_spec, scripts_by_series[series])
            readers[series] = _Reader(ReaderStatus.COMPUTED, scores)
        except UserError as error:
            readers[series] = _Reader(ReaderStatus.UNAVAILABLE, error=str(error))
    return readers


def _to_float(value: float | None) -> float:
    return math.nan if value is None else value


def _name_estimate(name: str, estimate: Estimate) -> dict[str, float]:
    return name_interval(name, map(_to_float, (estimate.value, estimate.low, estimate.high)))


def _decide_reader_verdict(advantage: Estimate) -> ReaderVerdict:
    if _to_float(advantage.low) > 0:
        return ReaderVerdict.CLOSER
    return ReaderVerdict.FURTHER if _to_float(advantage.high) < 0 else ReaderVerdict.CANNOT_TELL


def _tabulate_reader(run: MatchedRun, reader: _Reader) -> dict[str, object]:
    row: dict[str, object] = {"reader_status": reader.status.value, "reader_error": reader.error}
    if reader.scores is None:
        return row
    rows = run.rows[run.rows["script"].isin(reader.scores["script"].unique())]
    rows = rows.merge(reader.scores.rename(columns={"correct": "reader_correct"}), on=PROBE_KEYS)
    distance, advantage = compare_with_reference(rows, rows["reader_correct"])
    return row | {
        "reader_scripts": rows["script"].nunique(),
        "reader_distance": distance,
        **_name_estimate("advantage_over_reader", advantage),
        "reader_verdict": _decide_reader_verdict(advantage).value,
    }


def tabulate_references(
    results: StudyResults, task: str, runs: Mapping[str, MatchedRun]
) -> dict[str, dict[str, object]]:
    """Return the columns of REFERENCE_DEFAULTS for each series. `runs` is in order of increasing distance."""
    readers, withheld_series = _load_readers(results, task, runs), list_withheld_series(results, task)
    rows: dict[str, dict[str, object]] = {}
    for series, run in runs.items():
        score = score_likeness(run.rows)
        rows[series] = {
            **REFERENCE_DEFAULTS,
            "human_likeness": score.verdict.value,
            "likeness_reason": score.reason.value,
            "ceiling": _to_float(score.ceiling.value),
            "ceiling_p95": _to_float(score.ceiling.high),
            "constant": score.constant,
            **_name_estimate("advantage_over_constant", score.advantage_over_constant),
            **_tabulate_reader(run, readers[series]),
        }
        if series in withheld_series:
            rows[series] |= dict.fromkeys(("human_likeness", "likeness_reason", "reader_verdict"))
    return rows

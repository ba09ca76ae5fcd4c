"""How often the scorecard calls held-out people, a constant or a reader human-like, and its intervals' coverage."""

import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd
from numpy.random import Generator

import forgetlab
from benchmarks.harness import print_table
from forgetlab.analysis.benchmark.distance import compute_distance, score_distance
from forgetlab.analysis.benchmark.measures.base import Measure
from forgetlab.analysis.benchmark.measures.drift import DriftMeasure
from forgetlab.analysis.benchmark.measures.registry import get_measure
from forgetlab.analysis.benchmark.results import Estimate, HumanLikeness
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.benchmark.scoring import estimate_effects, score_sample
from forgetlab.analysis.benchmark.wang_score import compute_wang_score
from forgetlab.core.rng import create_rng
from forgetlab.datasets.catalog import DATASETS, Dataset
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.datasets import load_dataset_study
from forgetlab.services.responses import load_responses
from forgetlab.services.scores import compute_task_scores
from forgetlab.services.studies import get_study
from forgetlab.trials.stopping import AFTER_STOP_FLAG, AFTER_STOP_REASON, apply_stopping_rules

SPLIT_COUNT = 200
MODEL_SPLIT_COUNT = 100
COARSE_CAPACITIES = (5, 10, 20, 40, 80)
"""The values of k under `uniform` at which the search starts."""
SEARCH_FACTORS = (2**0.5, 2**0.25, 2**0.125)
"""Each round of the search tries the closest k so far, multiplied and divided by one of these."""
CLOSEST_READER_COUNT = 4
CONSTANT_LEVELS = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
STOP_RULES = frozendict(
    {"digit-span": ("length", 2, None), "recognition": ("task", 3, None), "variable-mapping": ("attempt", 1, "attempt")}
)
"""By task: the column within which errors count, how many stop it, and the column of the part that stops."""


@dataclass(frozen=True)
class Populations:
    """All people of a data set, and as many scripts of each responder."""

    measure: Measure
    people: Sample
    readers: dict[int, Sample]
    """The perfect reader under `uniform`, by k."""
    constants: dict[float, Sample]


def simulate_constant(measure: Measure, rows: pd.DataFrame, level: float) -> pd.DataFrame:
    """Replace the answers in one run's `rows`: each is correct with probability `level`, or estimates `level`."""
    if isinstance(measure, DriftMeasure):
        return rows.assign(**{measure.estimate_column: np.interp(level, (0, 1), measure.estimate_range)})
    is_correct = create_rng("constant", str(level)).random(len(rows)) < level
    is_stopped = np.zeros(len(rows), bool)
    if rows["task"].iloc[0] in STOP_RULES:
        counter, max_errors, scope_column = STOP_RULES[rows["task"].iloc[0]]
        scopes = rows[scope_column].astype(str) if scope_column else ""
        rules = {"counter": rows[counter], "max_errors": max_errors, "scope": scopes, "stop_scope": scopes}
        is_stopped = apply_stopping_rules(rows.assign(play_id=rows["script"], is_error=~is_correct, **rules))
    return rows.assign(
        correct=is_correct.astype(int),
        flags=np.where(is_stopped, AFTER_STOP_FLAG, ""),
        excluded=pd.Series(AFTER_STOP_REASON, rows.index).where(is_stopped),
    )


def summarize_rows(measure: Measure, study_name: str, rows: pd.DataFrame) -> Sample:
    study = get_study(study_name).study
    return measure.summarize_responses(
        rows, compute_task_scores(study, study.task[0], rows) if measure.wang_scale else None
    )


def run_uniform_readers(dataset: Dataset, capacities: Iterable[int]) -> dict[int, pd.DataFrame]:
    """Return the perfect reader's responses under `uniform` with each k, on as many scripts as there are people."""
    study_name = dataset.generated_study_name or dataset.name
    memories = {capacity: f"uniform:k={capacity}" for capacity in capacities}
    forgetlab.open_study(study_name).run(
        PERFECT_READER, memory=list(memories.values()), scripts=dataset.participant_count, progress=False
    )
    rows = load_responses(study_name, include_raw_replies=False)
    return {capacity: rows[rows["memory"].isin([memory])] for capacity, memory in memories.items()}


def rank_capacities(populations: Populations) -> list[int]:
    """Return each reader's k, the closest to all people first."""
    compute_profile = populations.measure.compute_profile
    people_profile = compute_profile(populations.people.totals)
    return sorted(
        populations.readers,
        key=lambda capacity: compute_distance(people_profile, compute_profile(populations.readers[capacity].totals)),
    )


def add_closest_readers(dataset: Dataset, populations: Populations) -> None:
    """Search for the k at which `uniform` is closest to people. The upper end of the range doubles while it is best."""
    study_name = dataset.generated_study_name or dataset.name

    def add_readers(*capacities: float) -> None:
        if new_capacities := sorted({max(round(capacity), 1) for capacity in capacities} - populations.readers.keys()):
            for capacity, rows in run_uniform_readers(dataset, new_capacities).items():
                populations.readers[capacity] = summarize_rows(populations.measure, study_name, rows)

    while (largest := max(populations.readers)) == rank_capacities(populations)[0]:
        add_readers(2 * largest)
    for factor in SEARCH_FACTORS:
        closest = rank_capacities(populations)[0]
        add_readers(closest / factor, closest * factor)


def load_populations(dataset: Dataset) -> Populations:
    measure, model_study_name = get_measure(dataset.name), dataset.generated_study_name or dataset.name
    load_dataset_study(dataset.name)
    rows_by_capacity = run_uniform_readers(dataset, COARSE_CAPACITIES)
    template_rows = rows_by_capacity[COARSE_CAPACITIES[0]]
    populations = Populations(
        measure,
        summarize_rows(measure, dataset.name, load_responses(dataset.name).query("population == 'human'")),
        {capacity: summarize_rows(measure, model_study_name, rows) for capacity, rows in rows_by_capacity.items()},
        {
            level: summarize_rows(measure, model_study_name, simulate_constant(measure, template_rows, level))
            for level in CONSTANT_LEVELS
        },
    )
    add_closest_readers(dataset, populations)
    return populations


def shuffle_units(sample: Sample, rng: Generator, *, with_replacement: bool = False) -> Sample:
    """Draw the units anew within each stratum, so that the groups still alternate."""
    indices = np.arange(len(sample))
    for stratum in np.unique(sample.stratum_ids):
        members = np.flatnonzero(sample.stratum_ids == stratum)
        indices[members] = rng.choice(members, len(members), replace=with_replacement)
    return sample.select_units(indices)


def draw_splits(
    people: Sample, model: Sample | None, size: int, split_count: int, *, with_replacement: bool = False
) -> Iterator[tuple[Sample, Sample]]:
    """Yield a random half of `people`, and `size` units of `model`, or without it of the other half."""
    rng, half_count = create_rng("splits"), math.ceil(len(people) / 2)
    for _ in range(split_count):
        shuffled = shuffle_units(people, rng, with_replacement=with_replacement)
        if model is None:
            second = shuffled.select_units(np.arange(half_count, len(people))[:size]).draw_single_scripts(rng)
        else:
            second = shuffle_units(model, rng, with_replacement=with_replacement).select_units(range(len(model))[:size])
        yield shuffled.select_units(range(half_count)), second


def is_human_like(measure: Measure, people: Sample, model: Sample) -> bool:
    """Most splits fail on their distance, which is much cheaper than the whole score."""
    return (
        score_distance(people, model, measure.compute_profile).verdict is HumanLikeness.HUMAN_LIKE
        and score_sample(measure, people, model).distance_score.verdict is HumanLikeness.HUMAN_LIKE
    )


def measure_verdicts(populations: Populations, size: int) -> dict[str, object]:
    measure, people = populations.measure, populations.people

    def compute_human_like_rate(model: Sample) -> float:
        splits = draw_splits(people, model, size, MODEL_SPLIT_COUNT)
        return float(np.mean([is_human_like(measure, *split) for split in splits]))

    scores = [score_sample(measure, *split).distance_score for split in draw_splits(people, None, size, SPLIT_COUNT)]
    verdicts = [score.verdict for score in scores]
    closest_capacities = rank_capacities(populations)[:CLOSEST_READER_COUNT]
    reader_rates = {capacity: compute_human_like_rate(populations.readers[capacity]) for capacity in closest_capacities}
    rates = {
        "People within the ceiling": float(np.mean([score.distance.value <= score.ceiling.high for score in scores])),
        "People rejected": verdicts.count(HumanLikeness.NOT_HUMAN_LIKE) / SPLIT_COUNT,
        "People": verdicts.count(HumanLikeness.HUMAN_LIKE) / SPLIT_COUNT,
        "Best constant": max(map(compute_human_like_rate, populations.constants.values())),
        "Best uniform": max(reader_rates.values()),
    }
    return {**format_rates(rates), "Its k": max(reader_rates, key=reader_rates.get), "Closest k": closest_capacities[0]}


def measure_coverage(populations: Populations, model: Sample) -> dict[str, float]:
    """Treat `model` and the people as infinite populations, and draw samples of six and of half from them."""
    measure, people = populations.measure, populations.people
    is_covered: dict[str, list[bool]] = {"Distance": [], "Effects": [], "Wang": []}

    def estimate_all(first: Sample, second: Sample) -> list[tuple[str, Estimate]]:
        estimates = [("Distance", score_distance(first, second, measure.compute_profile).distance)]
        estimates += [("Effects", effect.estimate) for effect in estimate_effects(measure, second)]
        if first.scores is not None and second.scores is not None:
            estimates.append(("Wang", compute_wang_score(first.scores, second.scores).score))
        return estimates

    truths = estimate_all(people, model)
    for first, second in draw_splits(people, model, 6, MODEL_SPLIT_COUNT, with_replacement=True):
        for (name, truth), (_, estimate) in zip(truths, estimate_all(first, second), strict=True):
            if estimate.low is not None:
                is_covered[name].append(estimate.low - 1e-9 <= truth.value <= estimate.high + 1e-9)
    return {name: float(np.mean(values)) if values else math.nan for name, values in is_covered.items()}


def format_rates(rates: dict[str, float]) -> dict[str, str]:
    return {name: "" if math.isnan(rate) else f"{rate:.0%}" for name, rate in rates.items()}


def print_results(populations_by_name: dict[str, Populations]) -> None:
    verdict_rows: list[dict[str, object]] = []
    coverage_rows: list[dict[str, object]] = []
    for name, populations in populations_by_name.items():
        half_count = len(populations.people) // 2
        verdict_rows += [
            {"Data set": name, "Size": size} | measure_verdicts(populations, size)
            for size in sorted({6, min(12, half_count), half_count})
        ]
        people = populations.people.draw_single_scripts(create_rng("scripts"))
        models = [people, people.select_units(range(half_count)), *map(populations.readers.get, COARSE_CAPACITIES)]
        coverage = pd.DataFrame([measure_coverage(populations, model) for model in models])
        rates = coverage.mean().add_suffix(", mean").to_dict() | coverage.min().add_suffix(", lowest").to_dict()
        coverage_rows.append({"Data set": name} | format_rates(rates))
    print_table(verdict_rows)
    print_table(coverage_rows)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch.dict(os.environ, FORGETLAB_HOME=home, FORGETLAB_DATABASE_URL=""),
    ):
        print_results({name: load_populations(dataset) for name, dataset in DATASETS.items()})

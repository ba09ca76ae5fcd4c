"""How close each tuned memory brings the perfect reader to people whom the tuning never saw.

Finished searches are kept in benchmarks/.cache/tuning_targets. Delete that directory to repeat them.
"""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean

import numpy as np
from scipy import stats

from benchmarks.harness import BENCHMARK_DIRECTORY, print_table
from forgetlab.analysis.benchmark.distance import compute_distance
from forgetlab.analysis.benchmark.scoring import score_sample
from forgetlab.core.rng import create_rng, shuffle_items
from forgetlab.datasets.catalog import DATASETS
from forgetlab.datasets.files import fetch_dataset_files
from forgetlab.datasets.trial_rows import read_trial_table
from forgetlab.memory.registry import parse_memory
from forgetlab.services.datasets import load_dataset_study
from forgetlab.services.memory_search.datasets import GENERATED_NUMBERS, DatasetTerms, Half, combine_dataset_terms
from forgetlab.services.memory_search.distances import ProfileTerm, WangTerm
from forgetlab.services.memory_search.families import parse_family
from forgetlab.services.memory_search.search import search_memory
from forgetlab.services.memory_search.studies import SimulationSettings
from tests.support.store_access import reset_store_caches

CACHE_DIRECTORY = BENCHMARK_DIRECTORY / ".cache" / "tuning_targets"
SPLIT_COUNT = 5
HOPPER = "hopper-cued-recall"
WANG = tuple(name for name, dataset in DATASETS.items() if dataset.generated_task)
NAMES = (HOPPER, *WANG)
SCORING_SEEDS = range(100, 108)
"""No search uses them."""

type Losses = Mapping[str, float]
"""By data set: the distance, or 1 minus the score of Wang et al."""


@dataclass(frozen=True)
class Contender:
    name: str
    families: tuple[str, ...]
    """The one with the lowest loss on the tuning people is scored."""
    seed_count: int
    max_evaluations: int


CONTENDERS = (
    Contender("activation", ("activation",), 4, 400),  # Its simulated participants differ, so it needs more of them.
    Contender("pmp-probe", ("pmp", "pmp:kernel=power"), 2, 60),
    Contender("pmp-script", ("pmp:draw=script", "pmp:kernel=power,draw=script"), 2, 60),
    Contender("window", ("window",), 2, 40),
)


@cache
def load_dataset_terms(name: str, seeds: range) -> DatasetTerms:
    return DatasetTerms(load_dataset_study(name), SimulationSettings(seeds))


@cache
def load_participant_groups(name: str) -> dict[object, str]:
    """Return each person's between-person group by their id in the source's files, in the fixed order."""
    dataset = DATASETS[name]
    rows = read_trial_table(dataset, fetch_dataset_files(dataset, lambda _: None)).rows.drop_duplicates("participant")
    return dict(zip(rows["participant"], rows.get("group", [""] * len(rows)), strict=True))


def split_ranks(name: str, split: int) -> dict[Half, list[int]]:
    """Halve each group at random. Most of Wang's people took all five tasks, and each has one half in all of them."""
    groups = {**load_participant_groups(other) for other in (WANG if name in WANG else [name])}
    people = sorted(shuffle_items(list(groups), create_rng("tuning targets", split)), key=groups.__getitem__)
    ranks = {person: rank for rank, person in enumerate(load_participant_groups(name), 1)}
    halves = {Half.HELD_OUT: people[::2], Half.TUNING: people[1::2]}
    return {half: [ranks[person] for person in members if person in ranks] for half, members in halves.items()}


def score_memory(term: ProfileTerm | WangTerm, memory: str) -> tuple[float, float]:
    """Return the loss of all seeds' simulated participants together, and the mean loss of each seed's."""
    policy = parse_memory(memory)
    if isinstance(term, WangTerm):
        scores = np.split(term.simulator.simulate_scores(policy), len(SCORING_SEEDS))
        losses = [stats.wasserstein_distance(term.people_scores, seed_scores) for seed_scores in scores]
        return term.evaluate_policy(policy, None), fmean(losses)
    statistics = term.summarize_simulation(term.surrogate.simulate_responses(policy)).statistics
    totals = np.array([units.sum(0) for units in (statistics, *np.split(statistics, len(SCORING_SEEDS)))])
    profiles = term.measure.compute_profile(totals)
    pooled, *losses = compute_distance(term.measure.compute_profile(term.people.totals), profiles).tolist()
    return pooled, fmean(losses)


def score_references(name: str, ranks: Mapping[Half, Sequence[int]]) -> tuple[float, float]:
    """Return the loss of the tuning people, and of the constant, against the held-out people."""
    terms = load_dataset_terms(name, SCORING_SEEDS)
    score = score_sample(terms.measure, *(terms.summarize_people(ranks[half]) for half in (Half.HELD_OUT, Half.TUNING)))
    if score.wang_score:
        return 1 - score.wang_score.score.value, 1 - score.wang_score.constant.value
    return score.distance_score.distance.value, score.distance_score.constant.value


class Split:
    def __init__(self, number: int) -> None:
        self.number = number
        self.ranks = {name: split_ranks(name, number) for name in NAMES}

    def build_terms(self, half: Half, seeds: range) -> dict[str, ProfileTerm | WangTerm]:
        return {
            name: load_dataset_terms(name, seeds).build_term(self.ranks[name][half], GENERATED_NUMBERS[half])
            for name in NAMES
        }

    @cached_property
    def held_out_terms(self) -> dict[str, ProfileTerm | WangTerm]:
        return self.build_terms(Half.HELD_OUT, SCORING_SEEDS)

    def tune_memories(self, contender: Contender) -> dict[str, dict[str, str]]:
        """Return, for each scope, the memory of each data set. No held-out person is read."""
        terms = self.build_terms(Half.TUNING, range(contender.seed_count))

        def search_best(names: Sequence[str]) -> str:
            objective = combine_dataset_terms([terms[name] for name in names])
            results = [
                search_memory(parse_family(family), objective, self.number, max_evaluations=contender.max_evaluations)
                for family in contender.families
            ]
            return min((result.best for result in results), key=lambda evaluation: evaluation.loss).memory

        return {"all": dict.fromkeys(NAMES, search_best(NAMES)), "each": {name: search_best([name]) for name in NAMES}}

    def load_results(self, contender: Contender) -> dict[str, dict[str, tuple[str, float, float]]]:
        """Return, for each scope and data set, the memory and the result of `score_memory`."""
        path = CACHE_DIRECTORY / f"{contender.name}-{self.number}.json"
        if not path.exists():
            results = {
                scope: {
                    name: (memory, *score_memory(self.held_out_terms[name], memory)) for name, memory in row.items()
                }
                for scope, row in self.tune_memories(contender).items()
            }
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".tmp").write_text(json.dumps(results, indent=1))
            path.with_suffix(".tmp").replace(path)
        return dict(json.loads(path.read_text()))


def format_interval(values: Sequence[float]) -> str:
    """The splits share their people, so the 95% interval covers the choice of split but not the sampling of people."""
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{fmean(values):.3f} [{fmean(values) - half_width:.3f}, {fmean(values) + half_width:.3f}]"


def summarize_splits(label: str, splits: Sequence[Losses]) -> dict[str, object]:
    return {
        "Subject": label,
        "Hopper, RMSE": format_interval([losses[HOPPER] for losses in splits]),
        "Wang, mean score": format_interval([1 - fmean(losses[name] for name in WANG) for losses in splits]),
        **{name: f"{1 - fmean(losses[name] for losses in splits):.3f}" for name in WANG},
    }


def tabulate_splits() -> list[dict[str, object]]:
    losses_by_label: dict[str, list[Losses]] = {}
    for split in map(Split, range(SPLIT_COUNT)):
        for contender in CONTENDERS:
            for scope, results in split.load_results(contender).items():
                for index, simulation in enumerate(("pooled seeds", "one seed"), 1):
                    losses = {name: float(results[name][index]) for name in NAMES}
                    losses_by_label.setdefault(f"{contender.name}, tuned for {scope}, {simulation}", []).append(losses)
        references = {name: score_references(name, split.ranks[name]) for name in NAMES}
        for index, label in enumerate(("The other half of the people", "A constant")):
            losses_by_label.setdefault(label, []).append({name: references[name][index] for name in NAMES})
    return [summarize_splits(label, splits) for label, splits in losses_by_label.items()]


def tabulate_defaults() -> list[dict[str, object]]:
    """Score `activation` as it ships on the fixed held-out half, which is the only one that it never saw."""
    rows: list[dict[str, object]] = []
    for name in DATASETS:
        terms = load_dataset_terms(name, SCORING_SEEDS)
        losses = score_memory(terms.build_half_term(Half.HELD_OUT), "activation")
        references = score_references(name, {half: terms.list_ranks(half) for half in Half})
        values = [f"{1 - loss if name in WANG else loss:.3f}" for loss in (*losses, *references)]
        columns = ("activation, pooled seeds", "activation, one seed", "The other half", "A constant")
        rows.append({"Data set": name, **dict(zip(columns, values, strict=True))})
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"FORGETLAB_HOME": home, "FORGETLAB_DATABASE_URL": ""}
        reset_store_caches()
        print_table(tabulate_splits())
        print_table(tabulate_defaults())

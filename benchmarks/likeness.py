"""How often Likeness calls a second sample of simulated people, a constant, or random dropout human-like."""

import os
import tempfile
from collections import Counter

import numpy as np

import forgetlab
from benchmarks.harness import print_table
from forgetlab.analysis.benchmark.results import HumanLikeness
from forgetlab.analysis.equivalence import match_probes, select_probes
from forgetlab.analysis.references import LikenessScore, score_likeness
from tests.support.simulation import LAGS, TRUE_ACCURACY, simulate_responses
from tests.support.store_access import reset_store_caches

STUDY_COUNT = 500
FIRST_LIST_TRIAL_COUNT = 70
"""In every script of hopper-cued-recall, the probes before this trial are those of the first list."""
FLAT_ACCURACY = np.full(len(LAGS), TRUE_ACCURACY.mean())
DESIGNS = (
    ("3 people", 3, 3, TRUE_ACCURACY),
    ("6 people", 6, 6, TRUE_ACCURACY),
    ("30 people", 30, 30, TRUE_ACCURACY),
    ("100 people", 100, 100, TRUE_ACCURACY),
    ("40 people on 10 scripts", 40, 10, TRUE_ACCURACY),
    ("30 people who do not forget", 30, 30, FLAT_ACCURACY),
    ("6 people at 99% correct", 6, 6, np.full(len(LAGS), 0.99)),
)
"""A name, the numbers of people and scripts, and people's accuracy at each lag."""


def simulate_scores(
    participant_count: int, script_count: int, human_accuracy: np.ndarray, run_accuracy: np.ndarray
) -> list[LikenessScore]:
    """The run is one more simulated person on each script. Scripts differ in difficulty."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(STUDY_COUNT):
        difficulties = rng.normal(0, 0.3, script_count)
        human_rows = simulate_responses(rng, participant_count, script_count, mean=human_accuracy, items=difficulties)
        run_rows = simulate_responses(rng, script_count, mean=run_accuracy, items=difficulties)
        scores.append(score_likeness(match_probes(human_rows, run_rows)))
    return scores


def tabulate_uniform_reader() -> list[dict[str, object]]:
    """Count the verdicts of the perfect reader behind uniform:k=20 on Hopper's first list, in subsets of its people."""
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"FORGETLAB_HOME": home, "FORGETLAB_DATABASE_URL": ""}
        reset_store_caches()
        study = forgetlab.load_dataset("hopper-cued-recall")
        study.run(model="builtin:perfect-reader", memory="uniform:k=20")
        responses = study.load_responses()
    probes = select_probes(responses[responses["trial"] < FIRST_LIST_TRIAL_COUNT])
    pairs = match_probes(probes[probes["population"] == "human"], probes[probes["population"] == "model"])
    rng, scripts = np.random.default_rng(0), pairs["script"].unique()
    print(score_likeness(pairs), end="\n\n")
    rows: list[dict[str, object]] = []
    for participant_count in (6, 12, 40):
        subsets = (rng.choice(scripts, participant_count, replace=False) for _ in range(STUDY_COUNT))
        counts = Counter(score_likeness(pairs[pairs["script"].isin(subset)]).verdict for subset in subsets)
        shares = {verdict.value: f"{counts[verdict] / STUDY_COUNT:.1%}" for verdict in HumanLikeness}
        rows.append({"Hopper's people": participant_count, **shares})
    return rows


def main() -> None:
    rows: list[dict[str, object]] = []
    for name, participant_count, script_count, accuracy in DESIGNS:
        people = simulate_scores(participant_count, script_count, accuracy, accuracy)
        constants = simulate_scores(participant_count, script_count, accuracy, np.full(len(LAGS), accuracy.mean()))
        outcomes = {
            "People within the ceiling": [score.distance <= score.ceiling.high for score in people],
            "People human-like": [score.verdict is HumanLikeness.HUMAN_LIKE for score in people],
            "People not human-like": [score.verdict is HumanLikeness.NOT_HUMAN_LIKE for score in people],
            "A constant human-like": [score.verdict is HumanLikeness.HUMAN_LIKE for score in constants],
        }
        rows.append({"Design": name} | {column: f"{np.mean(values):.1%}" for column, values in outcomes.items()})
    print_table(rows)
    print_table(tabulate_uniform_reader())

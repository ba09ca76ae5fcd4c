"""The expected figures are those of the reference data's README, which were computed independently."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import forgetlab
from benchmarks.calibration import draw_splits, simulate_constant
from forgetlab.analysis.benchmark.distance import compute_distance, score_distance
from forgetlab.analysis.benchmark.measures.registry import MEASURES
from forgetlab.analysis.benchmark.results import DatasetScore, EffectStatus, HumanLikeness, LikenessReason
from forgetlab.analysis.benchmark.scoring import estimate_effects, score_held_out_people, score_sample
from forgetlab.analysis.benchmark.wang_score import compute_wang_score
from forgetlab.datasets.catalog import DATASETS
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.responses import load_responses
from forgetlab.services.scores import compute_task_scores
from forgetlab.services.studies import get_study
from tests.support.datasets import load_test_dataset
from tests.support.store_access import reset_store_caches

HOPPER = "hopper-cued-recall"
MEMORIES = ("uniform:k=10", "uniform:k=40")
WANG_MEANS = {
    "wang-digit-span": 0.3445,
    "wang-reverse-digit-span": 0.2565,
    "wang-n-back": 0.8771,
    "wang-recognition": 0.3515,
    "wang-variable-mapping": 0.6710,
}


def load_series(shared, name):
    """Return the sample of all people, and the reader's rows for six scripts under MEMORIES."""
    study = load_test_dataset(shared, name)
    model_study = forgetlab.open_study(DATASETS[name].generated_study_name or study.name)
    model_study.run(PERFECT_READER, memory=MEMORIES, scripts=6, progress=False)
    rows, measure, settings = load_responses(name), MEASURES[name], get_study(name).study
    people_rows = rows.query("population == 'human'")
    scores = compute_task_scores(settings, settings.task[0], people_rows) if measure.wang_scale else None
    model_rows = rows if model_study.name == name else load_responses(model_study.name)
    return measure.summarize_responses(people_rows, scores), model_rows.query("population == 'model'")


@pytest.fixture(scope="module")
def series(shared, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("FORGETLAB_HOME", str(tmp_path_factory.mktemp("home")))
        monkeypatch.delenv("FORGETLAB_DATABASE_URL", raising=False)
        reset_store_caches()
        return {name: load_series(shared, name) for name in DATASETS}


@pytest.fixture(scope="module")
def people(series):
    return {name: sample for name, (sample, _) in series.items()}


def test_hopper_profile_and_references_match_the_reference_figures(people):
    sample, compute_profile = people[HOPPER], MEASURES[HOPPER].compute_profile
    profile = compute_profile(sample.totals)
    assert profile == approx([0.594, 0.827, 0.629, 0.267, 0.417, 0.447, 0.590, 0.972, 0.058, 0.782], abs=5e-4)
    splits = list(draw_splits(sample, None, 41, 500))
    first, second = (compute_profile(np.array([split[index].totals for split in splits])) for index in (0, 1))
    distances = compute_distance(first, second)
    expected_ceiling = [0.054, 0.026, 0.090]
    assert [distances.mean(), *np.quantile(distances, [0.05, 0.95])] == approx(expected_ceiling, abs=0.005)
    assert compute_distance(profile, second).mean() == approx(0.028, abs=0.002)
    ceilings = [score_distance(*split, compute_profile).ceiling for split in splits[:20]]
    mean_ceiling = np.mean([(ceiling.value, ceiling.low, ceiling.high) for ceiling in ceilings], 0)
    assert mean_ceiling == approx(expected_ceiling, rel=0.15)  # Each is estimated from one half alone.
    assert score_distance(sample, sample, compute_profile).constant.value == approx(0.259, abs=1e-3)


def test_wang_scores_match_the_reference_figures(people):
    assert {name: people[name].scores.mean() for name in WANG_MEANS} == approx(WANG_MEANS, abs=5e-5)
    constants = [compute_wang_score(people[name].scores, people[name].scores).constant.value for name in WANG_MEANS]
    assert np.mean(constants) == approx(0.888, abs=5e-4)
    splits = [*draw_splits(people[name], None, 50, 20) for name in WANG_MEANS]
    scores = [compute_wang_score(first.scores, second.scores) for first, second in splits]
    assert np.mean([score.score.value for score in scores]) == approx(0.966, abs=0.004)
    assert np.mean([score.ceiling.value for score in scores]) == approx(0.966, abs=0.004)


def test_people_show_the_classic_effects(people):
    """Hopper's lists are not recalled from their end, and Wang et al.'s people hardly forget a word."""
    missing_effects = {
        (name, definition.name)
        for name, measure in MEASURES.items()
        for definition, effect in zip(measure.effects, estimate_effects(measure, people[name]), strict=True)
        if effect.status is not EffectStatus.PRESENT
    }
    assert missing_effects == {("hopper-free-recall", "Recency"), ("wang-recognition", "Forgetting with lag")}


@pytest.mark.parametrize("name", DATASETS)
def test_scorecard_tells_people_from_a_constant_and_from_uniform(series, name):
    (sample, model_rows), measure = series[name], MEASURES[name]
    scores = [score_distance(*split, measure.compute_profile) for split in draw_splits(sample, None, 6, 40)]
    assert np.mean([score.distance.value <= score.ceiling.high for score in scores]) >= 0.85
    held_out_half = sample.select_units(range(DATASETS[name].held_out_count))
    reader_rows = [model_rows[model_rows["memory"] == memory] for memory in MEMORIES]
    constant_rows = [simulate_constant(measure, reader_rows[0], level) for level in (0, 0.6, 0.8, 1)]
    for rows in (*reader_rows, *constant_rows):
        score = score_distance(held_out_half, measure.summarize_responses(rows), measure.compute_profile)
        assert score.verdict is not HumanLikeness.HUMAN_LIKE


def test_uniform_that_matches_the_profile_of_free_recall_lacks_its_effects(shared):
    """A random sample of the events has no contiguity. At k=66 it is within the ceiling, and beats the constant."""
    load_test_dataset(shared, "hopper-free-recall")
    table = forgetlab.run_benchmark(
        PERFECT_READER, memory="uniform:k=66", dataset="hopper-free-recall", participants=12
    )
    row = table.iloc[0]
    assert row["distance"] < row["ceiling_high"] and row["advantage_over_constant_low"] > 0
    assert (row["verdict"], row["verdict_reason"]) == ("not human-like", "effect_absent")


def test_low_wang_score_contradicts_a_human_like_distance(people):
    sample, measure = people["wang-digit-span"], MEASURES["wang-digit-span"]
    assert score_sample(measure, sample, sample).distance_score.verdict is HumanLikeness.HUMAN_LIKE
    shifted = replace(sample, scores=sample.scores + 0.2)
    score = score_sample(measure, sample, shifted).distance_score
    assert (score.verdict, score.reason) == (HumanLikeness.NOT_HUMAN_LIKE, LikenessReason.WANG_SCORE_BELOW_CEILING)
    assert (
        score_sample(measure, sample, shifted.select_units([0, 1])).distance_score.verdict is HumanLikeness.CANNOT_TELL
    )


@pytest.mark.parametrize("name", DATASETS)
def test_scores_are_deterministic_and_survive_having_no_scored_reply(series, name):
    (sample, model_rows), measure = series[name], MEASURES[name]
    score = score_held_out_people(measure, sample, 6)
    assert DatasetScore.model_validate_json(score.model_dump_json()) == score_held_out_people(measure, sample, 6)
    assert (score.participant_count, score.script_count) == (DATASETS[name].held_out_count, 6)
    empty_score = score_sample(measure, sample, measure.summarize_responses(model_rows.assign(excluded="unparsed")))
    assert (empty_score.script_count, empty_score.distance_score.verdict) == (0, HumanLikeness.CANNOT_TELL)


def test_retest_dependence_is_undefined_for_a_model_that_never_errs(series):
    (sample, model_rows), measure = series[HOPPER], MEASURES[HOPPER]
    score = score_sample(measure, sample, measure.summarize_responses(model_rows.assign(correct=1)))
    statuses = [effect.model.status for effect in score.effects]
    assert statuses == [EffectStatus.ABSENT] * 3 + [EffectStatus.CANNOT_TELL]
    profile = np.array([point.people.value for point in score.curve])
    assert score.distance_score.distance.value == approx(np.sqrt(np.mean((1 - profile) ** 2)))

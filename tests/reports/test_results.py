"""StudyResults, its caches, and the numbers that the services derive from it."""

import gc
import weakref

import pytest

from forgetlab.core.errors import UserError
from forgetlab.reports.comparison import ComparisonOptions, build_comparison, build_comparison_chart
from forgetlab.services import curve_fits
from forgetlab.services.cache import LruCache
from forgetlab.services.comparison import compare_with_humans
from forgetlab.services.curve_estimates import tabulate_curve_fits
from forgetlab.services.curve_fits import FitOptions
from forgetlab.services.results import SeriesFilter, StudyResults, list_series, load_study_results
from forgetlab.services.tuning import select_best_memories
from tests.support.factories import answer_correctly, create_test_study, simulate_participant
from tests.support.fake_models import evaluate_missing


def answer_within_four_events(step):
    return answer_correctly(step) if all(target.lags[0] < 4 for target in step.event.targets) else "?"


@pytest.fixture
def window_results():
    """Six participants who remember exactly as `window:k=4` does: at three of the five lags."""
    memories = ["full", "window:k=0", "window:k=2", "window:k=4"]
    create_test_study(task={"lags": [0, 1, 3, 6, 12], "probes_per_lag": 4}, model=[{"name": "m", "memory": memories}])
    for _ in range(6):
        simulate_participant(answer=answer_within_four_events)
    evaluate_missing()
    return load_study_results("pilot")


def test_cache_evicts_least_recently_used_value():
    cache, computed_keys = LruCache(max_count=2), []
    for key in "abacab":
        cache.get_or_compute(key, lambda key=key: computed_keys.append(key))
    assert computed_keys == ["a", "b", "c", "b"]


def test_cache_keeps_oversized_value_while_it_is_among_the_last_two():
    cache = LruCache(max_count=10, max_size=3, get_size=len)
    cache.get_or_compute("large", lambda: "12345")
    assert cache.get_or_compute("large", lambda: "recomputed") == "12345"
    cache.get_or_compute("also large", lambda: "67890")
    assert cache.get_or_compute("large", lambda: "recomputed") == "12345"
    assert cache.get_or_compute("also large", lambda: "recomputed") == "67890"
    cache.get_or_compute("small", lambda: "1")
    assert cache.get_or_compute("large", lambda: "recomputed") == "recomputed"


def test_results_of_several_studies_stay_cached():
    for name in ("first", "second"):
        create_test_study(name)
    first, second = load_study_results("first"), load_study_results("second")
    assert load_study_results("FIRST") is first
    assert load_study_results("second") is second


def test_new_data_version_replaces_and_frees_cached_results():
    create_test_study()
    simulate_participant()
    old_results = weakref.ref(load_study_results("pilot"))
    simulate_participant()
    assert load_study_results("pilot").responses["participant"].nunique() == 2
    gc.collect()
    assert old_results() is None


def test_results_over_subset_have_separate_memo(window_results):
    assert len(list_series(window_results, "paired-associates")) == 5
    subset = StudyResults(window_results.study, window_results.responses.query("population == 'human'"))
    assert list_series(subset, "paired-associates") == ["People"]


def test_changing_axes_curve_or_hidden_series_fits_nothing_again(window_results, monkeypatch):
    (task,) = window_results.study.task
    build_comparison(window_results, ComparisonOptions(task))
    monkeypatch.setattr(curve_fits, "fit_curves", lambda *_, **__: pytest.fail("fitted again"))
    options = ComparisonOptions(task, SeriesFilter(hidden=("m · full",)), curve="power", axes="log")
    assert build_comparison(window_results, options).parameters["Learner"].tolist() == [
        "People",
        "m · window:k=2",
        "m · window:k=4",
    ]


def test_compare_with_humans_ranks_runs_by_distance(window_results):
    table = compare_with_humans(window_results)
    assert table["memory"].tolist() == ["window:k=4", "window:k=2", "full", "window:k=0"]
    assert table["level"].tolist() == pytest.approx([0, -1 / 5, 2 / 5, -3 / 5])


def test_select_best_memories_reports_held_out_scripts(window_results):
    table = select_best_memories(window_results).set_index("memory")
    assert list(table.index) == ["full", "window:k=4"]
    winner = table.loc["window:k=4"]
    assert winner[["tried_count", "tuning_scripts", "held_out_scripts", "distance"]].tolist() == [3, 3, 3, 0]
    assert winner["edge_parameters"] == ("k",)


def test_tabulate_curve_fits_has_intervals_and_warns_of_series_at_chance(window_results):
    (task,) = window_results.study.task
    table = tabulate_curve_fits(window_results, FitOptions(task, curve="constant")).set_index("learner")
    assert table.loc["People", ["n", "a", "a_low", "a_high"]].tolist() == pytest.approx([120, 0.6, 0.6, 0.6], abs=1e-3)
    assert table.loc["m · window:k=0", "warnings"] == "Not reliably above chance, so no curve is fitted."


def test_study_without_responses_gives_empty_tables_or_user_errors():
    (task,) = create_test_study().task
    results = load_study_results("pilot")
    assert select_best_memories(results).empty
    assert tabulate_curve_fits(results, FitOptions(task)).empty
    with pytest.raises(UserError, match="both a person and a model"):
        compare_with_humans(results)
    with pytest.raises(UserError, match="no scored response"):
        build_comparison_chart(results, ComparisonOptions(task))

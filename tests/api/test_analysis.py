import altair as alt
import numpy as np
import pandas as pd
import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.services.curve_estimates import tabulate_curve_fits
from forgetlab.services.curve_fits import FitOptions
from forgetlab.services.results import load_study_results
from tests.support.window_study import create_window_study, look_up_partner

DECAY_RATES = {"fast": 0.3, "slow": 0.05}


def simulate_trials():
    """Return simulated trials of two groups, whose accuracy is 0.9 × exp(−rate × lag)."""
    index = pd.MultiIndex.from_product([range(40), [0, 1, 2, 4, 8, 16], range(10)], names=["subject", "lag", "repeat"])
    trials = index.to_frame(index=False)
    trials["group"] = np.where(trials["subject"] % 2, "fast", "slow")
    accuracy = 0.9 * np.exp(-trials["group"].map(DECAY_RATES) * trials["lag"])
    return trials.assign(correct=np.random.default_rng(0).random(len(trials)) < accuracy)


def test_fit_curves_by_group_recovers_decay_rates():
    study = forgetlab.import_study(simulate_trials(), name="old", participant="subject", keep="group")
    fits = study.fit_curves(by=["group"], curve="exponential").set_index("group")
    assert fits["n"].tolist() == [1200, 1200] and set(fits["learner"]) == {"People"}
    for group, rate in DECAY_RATES.items():
        assert fits.at[group, "b_low"] < rate < fits.at[group, "b_high"] < 1.5 * rate
        assert fits.at[group, "half_life_low"] < np.log(2) / rate < fits.at[group, "half_life_high"]
    command_fits = forgetlab.fit_curves(study.load_responses(), ["exponential"], by=["group"]).set_index("group")
    assert fits["b"].to_dict() == pytest.approx({group: fit["b"] for group, fit in command_fits["params"].items()})
    assert study.fit_curves("group")["curve"].nunique() == 1


def test_groups_share_foils_that_have_no_group():
    trials = simulate_trials().assign(foil=False)
    foils = pd.DataFrame({"subject": np.repeat(range(40), 10), "foil": True, "correct": np.arange(400) % 10 > 0})
    study = forgetlab.import_study(pd.concat([trials, foils]), "old", participant="subject", keep="group")
    fits = study.fit_curves("group")
    assert fits["group"].tolist() == ["fast", "slow"] and fits["floor"].tolist() == pytest.approx([0.1, 0.1])


def test_fit_curves_matches_fits_page_and_keeps_series_names_in_groups():
    create_window_study(5)
    study = forgetlab.open_study("pilot")
    study.run(look_up_partner, memory="pmp:k=4,rate=0.2", wording=["plain", "numbered"])
    results = load_study_results("pilot")
    expected = tabulate_curve_fits(results, FitOptions(results.study.task[0]))
    fits = study.fit_curves()
    pd.testing.assert_frame_equal(fits[expected.columns], expected, check_dtype=False)
    assert fits["population"].tolist() == ["human", "model", "model"]
    pd.testing.assert_frame_equal(study.fit_curves(by=["memory", "task"]), fits)
    assert set(study.fit_curves("participant")["learner"]) == set(fits["learner"])


def test_plot_curves_returns_valid_chart_of_selected_series(tmp_path):
    create_window_study(2)
    study = forgetlab.open_study("pilot")
    study.run(look_up_partner, memory=[f"window:k={k}" for k in range(1, 11)])
    with pytest.warns(UserWarning, match="omits 1 series"):
        assert isinstance(study.plot_curves(), alt.LayerChart)
    study.plot_curves(series=["People", "python:look_up_partner · window:k=4"], axes="log").save(tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert "People (n = 2)" in svg and "window:k=4" in svg and "window:k=5" not in svg


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("fit_curves", {"by": "grup"}, "grup"),
        ("fit_curves", {"curve": "powr"}, "did you mean 'power'"),
        ("fit_curves", {"time": "trial"}, "lag, delay_s"),
        ("fit_curves", {"task": "other"}, "no task 'other'"),
        ("plot_curves", {"axes": "logg"}, "did you mean 'log'"),
        ("plot_curves", {}, "no scored response"),
        ("compare_with_humans", {}, r"see `study\.run"),
    ],
)
def test_analysis_errors_use_python_terms(method, arguments, message):
    create_window_study(0)
    with pytest.raises(UserError, match=message):
        getattr(forgetlab.open_study("pilot"), method)(**arguments)

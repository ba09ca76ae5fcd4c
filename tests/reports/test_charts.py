"""The colors, markers and lines of series."""

import pandas as pd
import pytest

import forgetlab
from forgetlab.charts.drift import plot_gammas, plot_sequence
from forgetlab.charts.export import extract_chart_data, render_svg
from forgetlab.charts.means import plot_means
from forgetlab.charts.quantiles import OBSERVED_SOURCE, plot_quantiles
from forgetlab.charts.style import COLORS, encode_series, get_color, to_chart_spec
from forgetlab.models.spec import PERFECT_READER
from forgetlab.reports.comparison import ComparisonOptions, build_comparison_chart
from forgetlab.services.results import load_study_results
from tests.support.factories import create_test_study

UNKNOWN_KIND = "primacy"
NUMERIC_COLUMNS = (
    *("x", "value", "low", "high", "n", "p10", "p25", "median", "p75", "p90"),
    *("gamma", "gamma_low", "gamma_high", "hedged_gamma", "hedged_low", "hedged_high", "best_gamma"),
)
SERIES = pd.DataFrame([dict.fromkeys(NUMERIC_COLUMNS, 0.5)]).assign(
    learner="m", label="m", kind=UNKNOWN_KIND, source=OBSERVED_SOURCE
)
STEPS = pd.DataFrame({name: [0.0, 1.0] for name in ("step", "outcome", "truth", "estimate", "filter")})


@pytest.mark.parametrize(
    "plot_chart",
    [
        pytest.param(lambda: plot_means(SERIES, "x", "y"), id="means"),
        pytest.param(lambda: plot_quantiles(SERIES, "x"), id="quantiles"),
        pytest.param(lambda: plot_gammas(SERIES, SERIES[:0]), id="gammas"),
        pytest.param(lambda: plot_sequence(STEPS, UNKNOWN_KIND, "y"), id="sequence"),
    ],
)
def test_unknown_memory_kind_is_drawn_in_color_of_its_own(plot_chart):
    color = get_color(UNKNOWN_KIND)
    assert color not in COLORS.values()
    assert color in render_svg(to_chart_spec(plot_chart()))


@pytest.mark.parametrize(("p75", "scale_type", "max_x"), [(1.0, "linear", 1.5), (1e9, "log", 1_000)])
def test_extreme_tail_is_labeled_at_end_of_axis_and_exported_unchanged(p75, scale_type, max_x):
    quantiles = SERIES.assign(p10=0.4, p25=0.5, median=0.8, p75=p75, p90=4e14)
    chart = to_chart_spec(plot_quantiles(quantiles, "a"))
    scale = chart["layer"][0]["encoding"]["x"]["scale"]
    assert (scale["type"], scale["domain"]) == (scale_type, [0.4, max_x])
    assert render_svg(chart).count(">4e+14<") == 1
    assert extract_chart_data(chart)[["p75", "p90"]].to_numpy().tolist() == [[p75, 4e14]]


def test_unknown_kinds_with_same_color_have_different_dashes():
    kinds = [f"kind{index}" for index in range(7)]  # More than there are fallback colors.
    encodings = encode_series(pd.DataFrame({"label": kinds, "kind": kinds})).lines
    colors, dashes = (encodings[channel].to_dict()["scale"]["range"] for channel in ("color", "strokeDash"))
    assert len(set(zip(colors, map(tuple, dashes), strict=True))) == len(kinds)


def test_each_series_of_tuning_grid_has_own_marker_and_line_style():
    kinds = ["people", "full", *["window"] * 4, *["uniform"] * 4, *["pmp"] * 21]
    encodings = encode_series(pd.DataFrame({"label": map(str, range(len(kinds))), "kind": kinds}))
    colors, shapes, dashes = (
        encoding.to_dict()["scale"]["range"]
        for encoding in (encodings.points["color"], encodings.points["shape"], encodings.lines["strokeDash"])
    )
    assert len(set(zip(colors, shapes, strict=True))) == len(kinds)
    assert len(set(zip(colors, map(tuple, dashes), strict=True))) == len(kinds)


def test_default_line_joins_points_of_window_and_chosen_curve_is_drawn():
    study = create_test_study(task={"lags": [0, 1, 2, 3, 8, 9], "probes_per_lag": 4})
    forgetlab.open_study("pilot").run(model=PERFECT_READER, memory="window:k=5", scripts=5)
    default_chart, chosen_chart = (
        build_comparison_chart(load_study_results("pilot"), ComparisonOptions(study.task[0], curve=curve))
        for curve in (None, "exponential")
    )
    assert default_chart.layer[1].data["value"].tolist() == [1, 1, 1, 1, 0, 0]
    assert chosen_chart.layer[1].data["value"].nunique() > 10

"""The distance between a series' points and published forgetting curves."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.retention.curves import CURVES, Array, predict_accuracy
from forgetlab.analysis.retention.fitting import fit_curves

TIME_SCALES = np.geomspace(1e-4, 1e8, 481)[:, None]
"""The candidate factors from a series' unit of time to a reference curve's."""
MIN_POINT_COUNT = 4

type PublishedCurve = Mapping[str, Any]
"""An entry of data/published.toml, with `t`, `value`, `unit`, `curve` and optionally `asymptote`."""


def fit_reference_curve(source: PublishedCurve) -> dict[Any, Any]:
    """Return the row of `fit_curves` for the source's curve, fitted to its points by least squares."""
    return _fit_points(tuple(source["t"]), tuple(source["value"]), source["curve"], source.get("asymptote", False))


@cache
def _fit_points(t: tuple[float, ...], values: tuple[float, ...], curve: str, asymptote: bool) -> dict[Any, Any]:
    return fit_curves(pd.DataFrame({"lag": t, "value": values}), curve, asymptote=asymptote).to_dict("records")[0]


def _predict_reference_curve(source: PublishedCurve, t: Array) -> Array:
    fit = fit_reference_curve(source)
    return predict_accuracy(fit["curve"], fit["params"], np.maximum(t, CURVES[fit["curve"]].min_t))


def _compute_rmse(points: pd.DataFrame, predictions: Array | float) -> Array:
    squared_errors = (points["value"].to_numpy() - predictions) ** 2
    weights = points["n"].to_numpy(float)
    mean_squared_error = np.average(squared_errors, -1, weights)
    return np.asarray(np.sqrt(mean_squared_error))


def compute_reference_errors(points: pd.DataFrame, published_curves: Mapping[str, PublishedCurve]) -> dict[str, float]:
    """Return each published curve's root mean square error at one series' lags `x`, after correcting for `floor`.

    The curves were measured in other units and at other levels, so each is first rescaled in time and in amplitude.
    `flat` is the error of a constant. `rubin-1999 as published` is not rescaled, since its unit is events too.
    """
    floor = points["floor"].fillna(0).clip(upper=1 - 1e-9)
    points = points.assign(value=((points["value"] - floor) / (1 - floor)).clip(0))
    x, y, n = (points[name].to_numpy(float) for name in ("x", "value", "n"))
    errors = {}
    if len(x) >= MIN_POINT_COUNT:
        for name, source in published_curves.items():
            elapsed = x if source["unit"] == "events" else x + 1  # Time has passed even at lag 0.
            shapes = _predict_reference_curve(source, TIME_SCALES * elapsed)
            weighted_shapes = shapes * n
            squared_norms = np.vecdot(weighted_shapes, shapes)
            amplitudes = np.vecdot(weighted_shapes, y) / np.maximum(squared_norms, 1e-300)
            predictions = np.minimum(shapes * amplitudes[:, None], 1)
            errors[name] = float(_compute_rmse(points, predictions).min())
    rubin_predictions = _predict_reference_curve(published_curves["rubin-1999"], x)
    return errors | {
        "rubin-1999 as published": float(_compute_rmse(points, rubin_predictions)),
        "flat": float(_compute_rmse(points, np.average(y, weights=n))),
    }


def compute_relative_errors(points: pd.DataFrame, published_curves: Mapping[str, PublishedCurve]) -> dict[str, float]:
    """Return each published curve's error divided by a constant's; empty if a constant has no error.

    A curve that is rescaled far enough in time is a constant, so the absolute error favours the flattest series.
    """
    errors = compute_reference_errors(points, published_curves)
    flat_error = errors.pop("flat")
    return {name: error / flat_error for name, error in errors.items()} if flat_error > 1e-9 else {}

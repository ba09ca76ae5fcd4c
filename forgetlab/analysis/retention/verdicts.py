"""Classifying and describing one group's ranked fits."""

from collections.abc import Mapping, Sequence
from enum import Enum, StrEnum, auto
from itertools import compress
from operator import not_
from typing import Any

import pandas as pd

from forgetlab.analysis.reply_counts import VerdictStatus

MIN_DELTA_AIC = 2
"""A difference in AIC below this does not separate two curves (Burnham & Anderson, 2002)."""
NO_FORGETTING_PHRASE = "no measurable forgetting"

type GroupFits = pd.DataFrame | Mapping[str, Sequence[Any]]
"""One group's ranked fits, by column. Lists spare thousands of groups the cost of a data frame each."""


class FitStatus(StrEnum):
    """The values of the column `fit_status`. Only the first two have parameters."""

    FITTED = auto()
    STEP = auto()
    UNDEFINED = auto()
    TOO_FEW_POINTS = auto()
    AT_CHANCE = auto()
    AT_CEILING = auto()
    FLAT = auto()
    ZERO_LIKELIHOOD = auto()
    EXCLUDED = auto()


class Verdict(Enum):
    WITHHELD = auto()
    AT_CHANCE = auto()
    NO_FORGETTING = auto()
    TOO_FEW_POINTS = auto()
    NOT_FITTED = auto()
    RANKED = auto()


def find_withheld_fits(fits: pd.DataFrame) -> pd.Series:
    """Return whether each fit is of a run that gets no verdict. The column `verdict_status` is optional."""
    if "verdict_status" not in fits:
        return pd.Series(False, fits.index)
    return fits["verdict_status"] == VerdictStatus.WITHHELD


def drop_withheld_verdicts(fits: pd.DataFrame) -> pd.DataFrame:
    """Remove the warning that states a verdict from each fit of a run that gets none."""
    is_withheld_fit = find_withheld_fits(fits)
    if not is_withheld_fit.any():
        return fits
    warning_lists = [
        [warning for warning in warnings if not (is_withheld and NO_FORGETTING_PHRASE in warning)]
        for warnings, is_withheld in zip(fits["warnings"], is_withheld_fit, strict=True)
    ]
    return fits.assign(warnings=pd.Series(warning_lists, fits.index, dtype=object))


def _get_column(fits: GroupFits, name: str) -> list[Any]:
    return list(fits[name]) if name in fits else []


def classify_fits(fits: GroupFits) -> Verdict:
    if VerdictStatus.WITHHELD in filter(pd.notna, _get_column(fits, "verdict_status")):
        return Verdict.WITHHELD
    statuses, is_constant = set(fits["fit_status"]), [curve == "constant" for curve in fits["curve"]]
    if FitStatus.AT_CHANCE in statuses:
        return Verdict.AT_CHANCE
    if statuses & {FitStatus.AT_CEILING, FitStatus.FLAT}:
        return Verdict.NO_FORGETTING
    if all(map(pd.isna, compress(fits["aic"], map(not_, is_constant)))):
        return Verdict.TOO_FEW_POINTS if FitStatus.TOO_FEW_POINTS in statuses else Verdict.NOT_FITTED
    is_constant_close = any(delta_aic < MIN_DELTA_AIC for delta_aic in compress(fits["delta_aic"], is_constant))
    return Verdict.NO_FORGETTING if is_constant_close else Verdict.RANKED


def describe_ranking(fits: GroupFits) -> str:
    """Name the curves that tie for best: those marked in a column `close`, or else those that AIC cannot separate."""
    is_tied = _get_column(fits, "close") or [delta_aic < MIN_DELTA_AIC for delta_aic in fits["delta_aic"]]
    *tied_curves, last_curve = compress(fits["curve"], is_tied)
    if tied_curves:
        return f"Cannot tell {', '.join(tied_curves)} and {last_curve} apart"
    if sum(map(pd.notna, fits["aic"])) == 1:
        return f"{last_curve.capitalize()} fits best, as the only curve that could be fitted"
    return f"{last_curve.capitalize()} fits best"

"""The results of scoring one series against one data set. They serialise to JSON, with None where undefined."""

import math
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class Estimate(_Result):
    """A value and the bounds of its 95% interval. The bounds are None if there are too few people or scripts."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def from_floats(cls, value: float, low: float = math.nan, high: float = math.nan) -> Self:
        """Replace NaN and infinity by None. The result has both bounds or neither, and none without a value."""
        if not math.isfinite(value):
            return cls()
        if not (math.isfinite(low) and math.isfinite(high)):
            return cls(value=float(value))
        return cls(value=float(value), low=float(low), high=float(high))


class EffectStatus(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    CANNOT_TELL = "cannot tell"


class HumanLikeness(StrEnum):
    HUMAN_LIKE = "human-like"
    NOT_HUMAN_LIKE = "not human-like"
    CANNOT_TELL = "cannot tell"


class LikenessReason(StrEnum):
    """Why a series has its verdict."""

    CLOSER_THAN_CONSTANT = "closer_than_constant"
    NOT_CLOSER_THAN_CONSTANT = "not_closer_than_constant"
    FURTHER_THAN_CONSTANT = "further_than_constant"
    BEYOND_CEILING = "beyond_ceiling"
    EFFECT_ABSENT = "effect_absent"
    EFFECT_UNCERTAIN = "effect_uncertain"
    WANG_SCORE_BELOW_CEILING = "wang_score_below_ceiling"
    ONE_LAG = "one_lag"
    TOO_FEW_PEOPLE = "too_few_people"
    TOO_FEW_SCRIPTS = "too_few_scripts"

    @property
    def verdict(self) -> HumanLikeness:
        match self:
            case LikenessReason.CLOSER_THAN_CONSTANT:
                return HumanLikeness.HUMAN_LIKE
            case (
                LikenessReason.FURTHER_THAN_CONSTANT
                | LikenessReason.BEYOND_CEILING
                | LikenessReason.EFFECT_ABSENT
                | LikenessReason.WANG_SCORE_BELOW_CEILING
            ):
                return HumanLikeness.NOT_HUMAN_LIKE
            case _:
                return HumanLikeness.CANNOT_TELL


class EffectEstimate(_Result):
    """The size of an effect in one series. It is positive in the direction that the literature reports."""

    estimate: Estimate
    status: EffectStatus


class Effect(_Result):
    """A classic effect of human memory. Data sets that measure the same effect give it the same `name`."""

    name: str
    description: str
    people: EffectEstimate
    model: EffectEstimate


class CurvePoint(_Result):
    """One cell of the profile. The points of a `panel` form one line, ordered by `x`, and share their axis titles."""

    panel: str
    label: str
    """The tick label at `x`, such as "3–6" or "Restudied"."""
    x: float
    x_title: str
    y_title: str
    people: Estimate
    model: Estimate


class DistanceScore(_Result):
    """The root mean square difference between the model's profile and people's, with its references."""

    distance: Estimate
    ceiling: Estimate
    """The mean, 5th and 95th percentile of the distance between two samples of people, of the compared sizes."""
    constant: Estimate
    """The distance of the flat profile that is closest to people's."""
    advantage_over_constant: Estimate
    """`constant` minus `distance`."""
    verdict: HumanLikeness
    """In a DatasetScore, it also allows for the effects and for Wang et al.'s score."""
    reason: LikenessReason | None = None
    """None if the verdict is withheld."""


class WangScore(_Result):
    """1 minus the Wasserstein distance between people's and the model's scaled scores (Wang et al., 2026)."""

    score: Estimate
    ceiling: Estimate
    """The mean, 5th and 95th percentile of the score between two samples of people, of the compared sizes."""
    constant: Estimate
    """The score of a constant at people's median."""


class DatasetScore(_Result):
    """One series against the people of one data set. `wang_score` is None where Wang et al. do not define it."""

    distance_score: DistanceScore
    wang_score: WangScore | None
    effects: tuple[Effect, ...]
    curve: tuple[CurvePoint, ...]
    participant_count: int
    script_count: int

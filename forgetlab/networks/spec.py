"""The settings of the MNIST experiment. The defaults are the paper's, where it states them."""

from typing import Annotated

from pydantic import Field, field_validator

from forgetlab.core.spec import OneOrMore, Spec

SCHEDULES = frozendict(
    none="No reviews",
    threshold="Reviews when recall falls",
    fixed="Reviews at fixed intervals",
    late="A late first review",
)


class TrainingSpec(Spec):
    withheld: Annotated[tuple[Annotated[int, Field(ge=0, le=9)], ...], OneOrMore] = Field(
        (8,),
        min_length=1,
        max_length=9,
        title="Withheld digits",
        description="The digits that training no longer shows",
    )
    threshold: float = Field(
        0.8, gt=0, lt=1, title="Review threshold", description="A review starts at this share of the original recall"
    )
    seed: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], OneOrMore] = Field(
        (0,), min_length=1, max_length=50, title="Seeds", description="One network for each"
    )
    epochs: int = Field(80, ge=1, le=1000, description="Epochs without reviews")
    review_epochs: int = Field(100, ge=1, le=1000, description="Epochs with reviews")
    pretraining: int = Field(
        15,
        ge=1,
        le=1000,
        title="Pretraining (epochs)",
        description="Epochs on all digits, before prototypes are stored",
    )
    alpha: float = Field(5.8, gt=0, le=100, description="Scales similarity; calibrated to the paper's first recall")
    oversample: float = Field(
        2.0, gt=0, le=100, title="Oversampling factor", description="A reviewed digit is drawn this many times as often"
    )
    cap: int = Field(5, ge=1, le=1000, title="Longest review (epochs)", description="The longest review, in epochs")
    late: int = Field(
        40,
        ge=1,
        le=1000,
        title="Late first review (epoch)",
        description="The late control has no review before this epoch",
    )
    controls: bool = Field(
        False, title="Add control schedules", description="Also review at fixed intervals, and with a late first review"
    )

    @field_validator("withheld", "seed")
    @classmethod
    def _sort_unique_values(cls, values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(values)))

    def list_units(self) -> list[tuple[int, str]]:
        """Return the seed and the schedule of each network to train."""
        schedules = list(SCHEDULES) if self.controls else ["none", "threshold"]
        return [(seed, schedule) for seed in self.seed for schedule in schedules]

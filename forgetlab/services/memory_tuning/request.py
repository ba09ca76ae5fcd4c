"""What a user asks of tuning."""

from enum import StrEnum, auto
from typing import Annotated, Self

from pydantic import Field, model_validator

from forgetlab.analysis.levels import Where
from forgetlab.core.errors import convert_validation_errors
from forgetlab.core.spec import OneOrMore, Spec
from forgetlab.study.sweeps import MAX_SCRIPTS

DEFAULT_FAMILIES = ("window", "uniform", "pmp", "activation")
DEFAULT_BUDGET_MEMORY = "window:k=10"
"""Without a budget, the objective `accuracy` takes this memory's mean prompt tokens."""
MODEL_REPORT_SCRIPTS, READER_REPORT_SCRIPTS = 20, 200
MAX_FAMILIES = 20


class TuningObjective(StrEnum):
    HUMANS = auto()
    ACCURACY = auto()


class TuningEffort(Spec):
    """The numbers that bound the model's work in each study."""

    finalists: int = Field(3, ge=1, le=MAX_FAMILIES, description="The best settings, which the model confirms")
    confirmation_scripts: int = Field(
        4, ge=1, le=MAX_SCRIPTS, description="Tuning scripts that the model takes with each finalist, and to calibrate"
    )
    report_scripts: int | None = Field(
        None,
        ge=1,
        le=MAX_SCRIPTS,
        description=f"The most held-out scripts; if empty, {MODEL_REPORT_SCRIPTS}, or {READER_REPORT_SCRIPTS} for the "
        "perfect reader",
    )


class TuningRequest(TuningEffort):
    studies: Annotated[tuple[str, ...], OneOrMore] = Field(min_length=1, max_length=50)
    """Names of studies or public data sets, which share one setting."""
    model: str = ""
    """A key of `index_sweeps_by_label`, or a new model's name. If empty, the first model of `studies`."""
    memory: Annotated[tuple[str, ...], OneOrMore] = Field(DEFAULT_FAMILIES, min_length=1, max_length=MAX_FAMILIES)
    """Arguments of `parse_family`."""
    objective: TuningObjective = TuningObjective.HUMANS
    budget: float | None = Field(None, gt=0)
    where: Where = ()
    report_where: Where | None = None
    """The filter of the held-out report. If None, `where`."""
    by: tuple[str, ...] = ()
    """Each group is tuned separately."""

    @model_validator(mode="after")
    def _validate_objective(self) -> Self:
        if self.budget is not None and self.objective is TuningObjective.HUMANS:
            raise ValueError(f"a budget of {self.budget:g} tokens applies only to the objective accuracy.")
        if self.by and self.objective is TuningObjective.ACCURACY:
            raise ValueError("the objective accuracy cannot be split into groups; filter to one group at a time.")
        return self


def build_request(**settings: object) -> TuningRequest:
    """Settings that are None keep their defaults. Raise UserError if one is invalid."""
    with convert_validation_errors():
        return TuningRequest.model_validate({name: value for name, value in settings.items() if value is not None})

"""What a fair test evaluates, once its memories are tuned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from forgetlab.study.fair_test import FairTestDesign
from forgetlab.study.spec import Study


@dataclass(frozen=True)
class TaskPlan:
    study: Study
    """The task's study, with only the models of this request."""
    memories_by_family: Mapping[str, str]
    """The tuned memory of each family. An unmatched reference is its own family."""


@dataclass(frozen=True)
class FairTestPlan:
    design: FairTestDesign
    task_plans: Sequence[TaskPlan]

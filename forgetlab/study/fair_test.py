"""The design of a fair test: memories that are tuned to the prompt tokens of a baseline, and compared with it."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from forgetlab.core import tables
from forgetlab.core.errors import convert_validation_errors, create_unknown_name_error
from forgetlab.core.spec import OneOrMore, Spec
from forgetlab.memory.registry import parse_memory
from forgetlab.study.loader import MAX_FILE_BYTES, parse_toml
from forgetlab.study.spec import Study, TaskTable
from forgetlab.study.sweeps import MAX_SCRIPTS

MAX_TUNING_SCRIPTS = 1000

CompleteMemory = Annotated[str, AfterValidator(lambda text: str(parse_memory(text)))]
Family = Annotated[str, AfterValidator(lambda text: "".join(text.lower().split()))]
"""A memory's name, which may omit the parameters that are tuned."""


class PrimaryContrast(Spec):
    task: str
    memory: Family


class FairTestDesign(Spec):
    """One design file. `data/fair_test.toml` documents its settings."""

    name: str
    seed: int = 0
    scripts: int = Field(100, ge=1, le=MAX_SCRIPTS)
    tuning_scripts: int = Field(40, ge=1, le=MAX_TUNING_SCRIPTS)
    baseline: CompleteMemory
    tolerance: float = Field(0.02, gt=0, lt=1)
    unmatched: Annotated[tuple[CompleteMemory, ...], OneOrMore] = Field(("full",), max_length=10)
    memories: Annotated[tuple[Family, ...], OneOrMore] = Field(min_length=1, max_length=30)
    primary: PrimaryContrast
    task: Annotated[tuple[TaskTable, ...], OneOrMore] = Field(min_length=1, max_length=30)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        labels = [task.label for task in self.task]
        if len({label.lower() for label in labels}) < len(labels):
            raise ValueError(f"each task needs its own name; got {', '.join(labels)}.")
        if self.primary.task not in labels:
            raise create_unknown_name_error("primary task", self.primary.task, labels)
        if self.primary.memory not in self.memories:
            raise create_unknown_name_error("primary memory", self.primary.memory, self.memories)
        for task in self.task:
            if task.condition or len(task.list_waits_s()) > 1 or not task.is_replayable:
                raise ValueError(f"the task {task.label} must be one that models take, without a condition or delays.")
        self.build_studies()  # Validates the names and the seed.
        return self

    def build_studies(self) -> list[Study]:
        """Return a study for each task, since a run has one memory for all tasks of its study."""
        with convert_validation_errors():
            return [Study(name=f"{self.name}-{task.label}", seed=self.seed, task=(task,)) for task in self.task]

    def select_primary(self) -> FairTestDesign:
        """Return the design of the primary contrast alone."""
        tasks = tuple(task for task in self.task if task.label == self.primary.task)
        return self.model_copy(update={"task": tasks, "memories": (self.primary.memory,), "unmatched": ()})


def read_example_design() -> str:
    return files("forgetlab.data").joinpath("fair_test.toml").read_text("utf-8")


def load_design(source: Path | Mapping[str, Any] | None = None) -> FairTestDesign:
    """Return the design in a TOML file or a mapping, or with None the example."""
    source_name = source.name if isinstance(source, Path) else "The design"
    if source is None:
        source = tomllib.loads(read_example_design())
    elif isinstance(source, Path):
        source = parse_toml(
            tables.decode_text(tables.read_file_bytes(source, MAX_FILE_BYTES), source_name), source_name
        )
    with convert_validation_errors(source_name):
        return FairTestDesign.model_validate(dict(source))

"""A study's `[[model]]` tables, and the run specs that they expand to."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from operator import not_
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator
from pydantic.json_schema import SkipJsonSchema

from forgetlab.core.errors import UserError
from forgetlab.core.spec import OneOrMore, Spec
from forgetlab.evaluation.spec import RunSpec
from forgetlab.memory.registry import parse_memory, split_memory_name
from forgetlab.models.spec import REPLY_SETTING_NAMES, ModelSource
from forgetlab.trials.prompts import STANDALONE_WORDING, PromptTemplate

MAX_SCRIPTS = 100_000

type TuningStage = Literal["calibration", "confirmation", "held-out"]


def get_default_wording(*, chat: bool, study_default: str = STANDALONE_WORDING) -> str:
    return "chat" if chat else study_default


class MemoryDescription(Spec):
    """What a run's identity takes from its memory. A plug-in's is stored, so that its study opens without it."""

    memory: str
    version: str
    is_stochastic: bool
    name_with_defaults: str = ""

    def matches_name(self, text: str) -> bool:
        """Return whether `text` names this memory, with or without the parameters that are at their defaults."""
        kind, parameters = split_memory_name(text)
        own_kind, required_parameters = split_memory_name(self.memory)
        _, all_parameters = split_memory_name(self.name_with_defaults or self.memory)
        return kind == own_kind and required_parameters.items() <= parameters.items() <= all_parameters.items()


def _describe_memory(text: str, stored_descriptions: Iterable[MemoryDescription]) -> MemoryDescription:
    """Describe the loaded policy. Fall back on its stored description if it is missing, or has dropped a parameter."""
    try:
        policy = parse_memory(text)
    except UserError:
        for description in stored_descriptions:
            if description.memory == text:
                return description
        raise
    return MemoryDescription(
        memory=str(policy),
        version=policy.plugin_version,
        is_stochastic=policy.is_stochastic,
        name_with_defaults=policy.format_name(include_defaults=True),
    )


def _normalize_memory(text: str, info: ValidationInfo) -> str:
    return _describe_memory(text, info.data.get("plugins", ())).memory


class ModelSweep(ModelSource):
    """One run for each memory, wording, seed and amount of filler."""

    plugins: SkipJsonSchema[tuple[MemoryDescription, ...]] = Field((), exclude_if=not_)
    """Derived from `memory` on validation. It must be declared first, since validating `memory` reads it."""
    memory: Annotated[tuple[Annotated[str, AfterValidator(_normalize_memory)], ...], OneOrMore] = Field(
        ("full", "window:k=10", "pmp:k=10,rate=0.15"),
        min_length=1,
        max_length=200,
        description="full, window:k=10, uniform:k=10, pmp:k=10,rate=0.15 or pmp:k=10,rate=1,kernel=power",
    )
    wording: Annotated[tuple[str, ...], OneOrMore] = Field(
        default_factory=lambda settings: (get_default_wording(chat=settings.get("chat", False)),),
        min_length=1,
        max_length=50,
        description="standalone, plain, numbered, chat, human, or one of the study's own",
    )
    seed: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], OneOrMore] = Field(
        (0,), min_length=1, max_length=100, description="Seeds the draws of memories, and sampled answers"
    )
    filler: Annotated[tuple[Annotated[int, Field(ge=0, le=5000)], ...], OneOrMore] = Field(
        (0, 20, 100), min_length=1, max_length=20, description="Sums that a model reads where people wait"
    )
    scripts: int = Field(
        0, ge=0, le=MAX_SCRIPTS, description="Evaluate this many scripts now, besides all participants' scripts"
    )
    script_limit: int = Field(
        0,
        ge=0,
        le=MAX_SCRIPTS,
        exclude_if=not_,
        description="Evaluate participants' scripts only up to this number; 0 for all of them",
    )
    script_numbers: SkipJsonSchema[tuple[Annotated[int, Field(ge=1, le=MAX_SCRIPTS)], ...]] = Field(
        (), max_length=MAX_SCRIPTS, exclude_if=not_
    )
    """If given, these scripts are evaluated in place of the participants'. Tuning sets it."""
    tuning_stage: SkipJsonSchema[TuningStage | None] = Field(None, exclude_if=not_)
    """The stage of the tuning that added this sweep. It is only displayed."""

    @model_validator(mode="after")
    def _validate_source_settings(self) -> Self:
        has_weight_settings = self.revision or self.precision != "float32"
        if self.server and has_weight_settings:
            raise ValueError("a server decides its own revision and precision, so leave them out.")
        if self.key_variable and not self.server:
            raise ValueError("key_variable is for a server, so give server too.")
        if self.is_function and (has_weight_settings or self.chat):
            raise ValueError(f"revision, precision and chat do not apply to the Python function {self.name!r}.")
        if self.is_function and (stated_names := self.model_dump(include=set(REPLY_SETTING_NAMES))):
            raise ValueError(
                f"{', '.join(stated_names)} cannot apply to the Python function {self.name!r}; set it in the function."
            )
        return self

    @model_validator(mode="after")
    def _update_plugins(self) -> Self:
        descriptions = (_describe_memory(name, self.plugins) for name in dict.fromkeys(self.memory))
        # The model is frozen, and an after validator cannot return a copy when it is called through __init__.
        object.__setattr__(self, "plugins", tuple(description for description in descriptions if description.version))
        return self

    def inherit_wording(self, stored_sweeps: Iterable[ModelSweep]) -> ModelSweep:
        """Return this sweep as a study whose default wording is `plain` takes it.

        A chat model gets `plain` only if it is stored only with that. It was the default of 0.1.0 for chat models
        too, and the same file or command must continue the same runs.
        """
        if "wording" in self.model_fields_set:
            return self
        source_fields = set(ModelSource.model_fields) - {"key_variable", "concurrency"}
        wordings = {
            sweep.wording
            for sweep in stored_sweeps
            if sweep.model_dump(include=source_fields) == self.model_dump(include=source_fields)
        }
        is_plain = not self.chat or (("plain",) in wordings and self.wording not in wordings)
        return self.model_copy(update={"wording": ("plain",)}) if is_plain else self

    def resolve_directory(self, base_directory: Path) -> ModelSweep:
        """Make `name` absolute if it is a directory, since the worker may have another working directory."""
        # Unlike their pathlib equivalents, these os.path functions never raise.
        model_directory = base_directory / os.path.expanduser(self.name)  # noqa: PTH111
        if self.server or self.is_function or not os.path.isdir(model_directory):  # noqa: PTH112
            return self
        return self.model_copy(update={"name": str(model_directory.resolve())})

    def list_run_specs(
        self,
        templates_by_wording: Mapping[str, dict[str, PromptTemplate]],
        *,
        waits: bool,
        plugin_tasks: tuple[str, ...] = (),
    ) -> Iterator[RunSpec]:
        """Yield each combination of settings. Only runs that sample vary by seed, and only `waits` by filler."""
        always_samples = bool(self.temperature) or self.is_baseline
        source = ModelSource(**self.model_dump(include=set(ModelSource.model_fields)))
        descriptions = [_describe_memory(name, self.plugins) for name in self.memory]
        for wording, description, filler in product(self.wording, descriptions, self.filler if waits else [0]):
            for seed in self.seed if always_samples or description.is_stochastic else [0]:
                yield RunSpec(
                    source=source,
                    memory=description.memory,
                    memory_version=description.version,
                    plugin_tasks=plugin_tasks,
                    seed=seed,
                    wording=wording.lower(),
                    filler=filler,
                    templates=templates_by_wording[wording],
                )


class TuningGrid(Spec):
    """The memory policies that tuning compares with participants."""

    k: tuple[Annotated[int, Field(ge=1)], ...] = Field(
        (2, 5, 10, 20), min_length=1, max_length=12, title="Events kept (k)", description="By each memory"
    )
    rate: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (0.03, 0.1, 0.3),
        min_length=1,
        max_length=12,
        description="How fast PMP's weights fall; for power, try 0.5, 1, 2",
    )
    kernel: Literal["exponential", "power"] = "exponential"

    def apply_to(self, sweep: ModelSweep) -> ModelSweep:
        """Return a sweep of these policies on participants' scripts, with the first wording, seed and filler."""
        policy_names = [f"{kind}:k={k}" for kind in ("window", "uniform") for k in self.k]
        policy_names += [f"pmp:k={k},rate={rate},kernel={self.kernel}" for k, rate in product(self.k, self.rate)]
        return sweep.model_copy(
            update={
                "memory": tuple(str(parse_memory(name)) for name in policy_names),
                "plugins": (),
                "wording": sweep.wording[:1],
                "seed": sweep.seed[:1],
                "filler": sweep.filler[:1],
                "scripts": 0,
                "script_numbers": (),
                "tuning_stage": None,
            }
        )

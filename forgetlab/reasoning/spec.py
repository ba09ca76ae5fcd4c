"""The settings of a reasoning experiment."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from forgetlab.core.rng import create_rng
from forgetlab.core.spec import OneOrMore, Spec
from forgetlab.memory.registry import MemoryName
from forgetlab.models.interface import GenerationRequest
from forgetlab.models.spec import ModelSource
from forgetlab.reasoning.benchmarks import Gsm8k, Hotpot, HumanEval, Problem
from forgetlab.reasoning.route_planning import RoutePlanningProblem
from forgetlab.trials.replies import ReplyContext, ReplyForm

BENCHMARKS: frozendict[str, type[Problem]] = frozendict(
    {
        "gsm8k": Gsm8k,
        "hotpotqa": Hotpot,
        "humaneval": HumanEval,
        "hotpotqa-memory": Hotpot,
        "planning": RoutePlanningProblem,
    }
)
DEFAULT_MEMORIES = tuple(*(f"window:k={k}", f"uniform:k={k}", f"pmp:k={k},rate={1.5 / k:g}") for k in (5, 10, 20))
MEMORY_BENCHMARKS = ("hotpotqa-memory", "planning")
COMMON_FIELDS = ("benchmark", "source", "problems", "seed")


class ReasoningSpec(Spec):
    benchmark: Literal["gsm8k", "hotpotqa", "humaneval", "hotpotqa-memory", "planning"]
    source: ModelSource
    problems: str = ""
    """The name of the problem file."""
    seed: int = Field(0, ge=0, lt=2**31)
    memory: Annotated[tuple[MemoryName, ...], OneOrMore] = Field(
        DEFAULT_MEMORIES, min_length=1, max_length=60, description="Each is set against full context"
    )
    traces: int = Field(4, ge=1, le=256, description="Traces for each problem, which vote")
    max_tokens: int = Field(512, ge=4, le=32_768, description="The longest trace")
    percentile: Annotated[tuple[Annotated[float, Field(ge=0, le=100)], ...], OneOrMore] = Field(
        (10,), min_length=1, max_length=20, description="Of the warm-up traces' least confidence; several make a sweep"
    )
    window: int = Field(
        0,
        ge=0,
        title="Window (tokens)",
        description="Tokens in a group; 0 is half the median length of the warm-up traces",
    )
    warm_up: int = Field(
        16, ge=2, le=1000, title="Warm-up traces", description="Traces that set the threshold, on the last problems"
    )
    reflections: int = Field(2, ge=1, le=20, description="The most that one trace gets")
    top: int = Field(
        5, ge=1, le=20, title="Likeliest tokens", description="The likeliest tokens that make up a token's confidence"
    )
    temperature: float = Field(0.7, ge=0, le=5)
    top_p: float = Field(0.95, gt=0, le=1)

    @field_validator("percentile")
    @classmethod
    def _deduplicate_values(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(dict.fromkeys(values))

    @property
    def has_memories(self) -> bool:
        return self.benchmark in MEMORY_BENCHMARKS

    def list_applicable_fields(self) -> list[str]:
        """Return the names of the fields that apply to `benchmark`."""
        return [name for name, _ in self if name in COMMON_FIELDS or (name == "memory") == self.has_memories]

    @model_validator(mode="after")
    def _reject_unused_settings(self) -> Self:
        for name, field in type(self).model_fields.items():
            if name not in self.list_applicable_fields() and getattr(self, name) != field.default:
                benchmarks = "gsm8k, hotpotqa and humaneval" if self.has_memories else "hotpotqa-memory and planning"
                raise ValueError(f"The setting {name} is for {benchmarks}.")
        return self

    def build_reply_context(self, prompt: str) -> ReplyContext:
        return ReplyContext(ReplyForm.from_source(is_chat=self.source.chat, is_local=not self.source.server), prompt)

    def build_request(
        self, message: str, prefix: str, max_tokens: int, stop: tuple[str, ...], seed_key: Sequence[int | str]
    ) -> GenerationRequest:
        """Return a request to continue `prefix` after `message`, with a seed derived from `seed` and `seed_key`."""
        seed = int(create_rng(self.seed, *seed_key).integers(2**31))
        if self.source.chat:
            return GenerationRequest(prefix, max_tokens, message, seed, stop)
        return GenerationRequest(message + prefix, max_tokens, "", seed, stop)

"""The base class of memory policies, and the context in which a policy selects events."""

import ast
import inspect
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from functools import cache, cached_property
from itertools import islice, pairwise
from numbers import Integral
from typing import ClassVar, dataclass_transform

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from forgetlab.core.plugins import PluginError, convert_plugin_errors
from forgetlab.core.rng import create_rng
from forgetlab.trials.script import Event

SURVIVAL_SAMPLE_COUNT = 1000
FIXED_ATTRIBUTES = ("history", "probe", "task", "script_number")
"""The attributes of a MemoryContext that do not depend on the seed."""

type ParameterValue = bool | int | float | str


@dataclass(frozen=True)
class MemoryContext:
    """The input of a memory policy at one probe."""

    history: Sequence[Event]
    """The events before the probe, oldest first, without instructions and practice."""
    probe: Event
    """The probe as it is displayed: its targets and feedback are removed."""
    rng: Generator
    """Seeded by the run's seed and the probe, so its draws differ at each probe."""
    seed: int = 0
    task: str = ""
    script_number: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "history", tuple(self.history))
        object.__setattr__(self, "probe", replace(self.probe, targets=(), feedback=""))

    @cached_property
    def script_rng(self) -> Generator:
        """A generator that repeats the same draws at every probe of one script."""
        return create_rng(self.seed, "memory", "script", self.task, self.script_number)

    @cached_property
    def participant_rng(self) -> Generator:
        """A generator that repeats the same draws at every probe of every task with this script number."""
        return create_rng(self.seed, "memory", "participant", self.script_number)


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True)
class MemoryPolicy(ABC):
    """Selects the events of the history that stay in a model's prompt.

    Each subclass is a frozen dataclass. Its fields, of type bool, int, float or str, are its parameters, which a
    user writes as `kind:name=value,name=value`.
    """

    kind: ClassVar[str]
    """In lower case."""
    example: ClassVar[str] = ""
    """A valid name, for error messages. If empty, they list the parameters."""
    display_order: ClassVar[int] = 1000
    search_ranges: ClassVar[Mapping[str, tuple[float, float]]] = frozendict()
    """The least and the greatest value that tuning tries, for each numeric parameter that it searches by default."""
    capacity_parameter: ClassVar[str] = ""
    """The parameter by which tuning meets a token budget, if any. The kept events must be monotonic in it."""
    plugin_version: ClassVar[str] = ""
    """The digest of a plug-in's source, which the loader sets. Empty for a built-in policy."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def get_defaults(cls) -> dict[str, ParameterValue]:
        """Return the default value of each optional parameter."""
        return {field.name: field.default for field in fields(cls) if field.default is not MISSING}

    @property
    def parameters(self) -> dict[str, ParameterValue]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_stochastic(self) -> bool:
        """Whether select_events may use a generator, so that each seed makes another run."""
        return can_reach_generator(type(self).select_events)

    @property
    def is_tuned_on_benchmark(self) -> bool:
        """Whether a parameter was fitted to the benchmark's tuning half, so that only the other half may score it."""
        return False

    def __str__(self) -> str:
        """Return the canonical name. It omits default values, so that a new parameter changes no run's key."""
        return self._canonical_name

    @cached_property
    def _canonical_name(self) -> str:
        return self.format_name(include_defaults=False)

    def format_name(self, *, include_defaults: bool) -> str:
        defaults = {} if include_defaults else self.get_defaults()
        assignments = [
            f"{name}={_format_value(value)}" for name, value in self.parameters.items() if value != defaults.get(name)
        ]
        return f"{self.kind}:{','.join(assignments)}" if assignments else self.kind

    @abstractmethod
    def select_events(self, context: MemoryContext) -> Sequence[int]:
        """Return the indices of the events of context.history to keep, each once. They are kept in their order."""

    def select_indices(self, context: MemoryContext) -> Sequence[int]:
        """Return the result of select_events in ascending order. Raise PluginError if it fails or is invalid."""
        count = len(context.history)
        with convert_plugin_errors(f"The memory {self}"):
            selection = self.select_events(context)
            if isinstance(selection, range) and selection.step == 1 and 0 <= selection.start <= selection.stop <= count:
                return selection
            if not isinstance(selection, Iterable):
                raise PluginError(f"The memory {self} returned {selection!r:.60}; select_events must return indices.")
            indices = list(islice(selection, count + 1))  # Any more than `count` include an invalid one.
        return self._validate_indices(indices, count)

    def iterate_selections(self, contexts: Iterable[MemoryContext]) -> Iterator[Sequence[int]]:
        """Yield the result of select_indices for each of `contexts`, which are probes of one script, in order."""
        return map(self.select_indices, contexts)

    def _validate_indices(self, indices: Sequence[int], count: int) -> list[int]:
        for index in indices:
            if type(index) is not int and (isinstance(index, bool) or not isinstance(index, Integral)):
                raise PluginError(f"The memory {self} selected {index!r:.60}, which is not an integer index.")
        sorted_indices = sorted(map(int, indices))
        if sorted_indices and sorted_indices[0] < 0:
            raise PluginError(f"The memory {self} selected the negative index {sorted_indices[0]}; count from 0.")
        if sorted_indices and sorted_indices[-1] >= count:
            raise PluginError(
                f"The memory {self} selected the index {sorted_indices[-1]}, which is the probe or a future event; "
                f"indices must be below len(context.history), which is {count}."
            )
        for index, next_index in pairwise(sorted_indices):
            if index == next_index:
                raise PluginError(f"The memory {self} selected the index {index} more than once.")
        return sorted_indices

    def compute_survival(self, count: int) -> NDArray[np.float64]:
        """Return the probability that each of `count` events is kept.

        This default calls select_events on distinct placeholder events. Override it if there is a formula.
        """
        history = [Event("placeholder", (str(index),)) for index in range(count)]
        rng = np.random.default_rng(0)
        sample_count = SURVIVAL_SAMPLE_COUNT if self.is_stochastic else 1
        kept_counts = np.zeros(count)
        for script_number in range(sample_count):
            context = MemoryContext(history, Event("placeholder"), rng, script_number=script_number)
            kept_counts[list(self.select_indices(context))] += 1
        return kept_counts / sample_count


@cache
def can_reach_generator(select_events: Callable[..., object]) -> bool:
    """Return False only if the source shows that the context is used for nothing but FIXED_ATTRIBUTES.

    A wrong True costs a redundant run, whereas a wrong False would discard the requested seeds.
    """
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(select_events)))
    except OSError, TypeError, SyntaxError:
        return True
    match tree.body:
        case [ast.FunctionDef(args=ast.arguments(args=[_, context]))] if not hasattr(select_events, "__wrapped__"):
            nodes = list(ast.walk(tree))
            reads = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in FIXED_ATTRIBUTES}
            return any(isinstance(node, ast.Name) and node.id == context.arg and node not in reads for node in nodes)
    return True


def _format_value(value: ParameterValue) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).lower()

"""The stored state of experiments without participants, and of their units of work."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from forgetlab.core.hashing import compute_digest
from forgetlab.models.spec import ModelSource
from forgetlab.reasoning.spec import MEMORY_BENCHMARKS
from forgetlab.services.execution import ExecutionStatus, describe_source_fault
from forgetlab.store import experiments as experiment_store
from forgetlab.store.database import Connection, begin_read, begin_write

CURRENT_KEY_SUFFIX = ":1"
"""Ends the key of each experiment with a model, except those of 0.1.0 that are outdated or not yet reviewed."""
REFLECTION_KEY_SUFFIX = ":2"
"""Replaces CURRENT_KEY_SUFFIX for Reflective Confidence. With ":1", it reflected on unfinished steps."""
REFLECTION_FAULT = "measured by an earlier version, which asked the model to correct unfinished steps"


def get_key_suffix(spec: Mapping[str, Any]) -> str:
    """Return the suffix of the key of an experiment that starts now."""
    if "source" not in spec:
        return ""
    return CURRENT_KEY_SUFFIX if spec["benchmark"] in MEMORY_BENCHMARKS else REFLECTION_KEY_SUFFIX


@dataclass(frozen=True)
class Experiment(ExecutionStatus):
    id: int
    kind: str
    key: str
    spec: dict[str, Any]
    made_with: dict[str, str]
    """Provenance: the model's revision, the library versions and the device."""
    done: int
    """The number of finished units."""
    total: int

    @property
    def source(self) -> ModelSource | None:
        return ModelSource.model_validate(self.spec["source"]) if "source" in self.spec else None

    @property
    def server_source(self) -> ModelSource | None:
        source = self.source
        return source if source and source.server else None

    @property
    def outdated(self) -> str:
        """The known fault that its results were measured with, or "". Such an experiment is never extended."""
        if self.is_current or not (self.done and self.source):
            return ""
        if self.key.endswith(CURRENT_KEY_SUFFIX):
            return REFLECTION_FAULT
        return describe_source_fault(self.source) or self.made_with.get("outdated", "")

    @property
    def is_current(self) -> bool:
        return self.key.endswith(get_key_suffix(self.spec))

    @property
    def settings_key(self) -> str:
        """`key` without its suffix."""
        return self.key.partition(":")[0]

    @property
    def is_ready(self) -> bool:
        return self.done < self.total and not self.is_stopped and not self.outdated


def _find_continued_experiment(connection: Connection, key: str) -> Experiment | None:
    """Return the experiment with the settings of `key`: the current one, or else the latest earlier one."""
    suffixes = (REFLECTION_KEY_SUFFIX, CURRENT_KEY_SUFFIX, "")
    rows = [*experiment_store.list_experiments(connection, {"key": key + suffix}) for suffix in suffixes]
    return Experiment(**rows[0]) if rows else None


def _get_reusable_units(connection: Connection, experiment: Experiment | None, unit_names: Collection[str]) -> set[str]:
    """An outdated experiment is never extended, so its units are reused only if it has all of `unit_names`."""
    if experiment is None:
        return set()
    finished_names = experiment_store.get_finished_unit_names(connection, experiment.id)
    return finished_names if not experiment.outdated or finished_names.issuperset(unit_names) else set()


def list_reusable_units(kind: str, identity: object, unit_names: Collection[str]) -> tuple[set[str], bool]:
    """Return the finished units that `save_experiment` would keep, and whether it would replace an outdated one."""
    with begin_read() as connection:
        experiment = _find_continued_experiment(connection, compute_digest(kind, identity))
        reusable_names = _get_reusable_units(connection, experiment, unit_names)
    return reusable_names, bool(experiment and experiment.outdated and not reusable_names)


def find_extended_experiment(kind: str, identity: object, unit_names: Collection[str]) -> Experiment | None:
    """Return the stored experiment with `identity`, unless it has finished all of `unit_names`."""
    with begin_read() as connection:
        experiment = _find_continued_experiment(connection, compute_digest(kind, identity))
        return None if _get_reusable_units(connection, experiment, unit_names).issuperset(unit_names) else experiment


def save_experiment(
    kind: str, spec: dict[str, Any], unit_inputs: Mapping[str, Any], identity: object = None, *, replace_pending: bool
) -> int:
    """Create the experiment, or resume the one with the same `identity`, which defaults to `spec`. Return its id.

    Units in `unit_inputs` that it lacks are added. With `replace_pending`, its other unfinished units are deleted.
    """
    return _save_keyed_experiment(
        kind, compute_digest(kind, identity or spec), spec, unit_inputs, replace_pending=replace_pending
    )


def replace_outdated_experiment(experiment: Experiment) -> int:
    """Start an experiment with the settings and units of an outdated one, and return its id."""
    unit_inputs = load_unit_values(experiment.id, "given")
    return _save_keyed_experiment(
        experiment.kind, experiment.settings_key, experiment.spec, unit_inputs, replace_pending=False
    )


def _save_keyed_experiment(
    kind: str, key: str, spec: dict[str, Any], unit_inputs: Mapping[str, Any], *, replace_pending: bool
) -> int:
    with begin_write() as connection:
        stored = _find_continued_experiment(connection, key)
        if stored and (not stored.outdated or _get_reusable_units(connection, stored, unit_inputs)):
            key = stored.key
        else:
            key += get_key_suffix(spec)
        experiment_id = experiment_store.upsert_experiment(connection, kind, key, spec)
        if replace_pending:
            experiment_store.delete_unfinished_units(connection, experiment_id)
        experiment_store.insert_units(connection, experiment_id, unit_inputs)
    return experiment_id


def list_experiments(**filters: object) -> list[Experiment]:
    """Return the experiments whose columns equal `filters`, oldest first."""
    with begin_read() as connection:
        return [Experiment(**row) for row in experiment_store.list_experiments(connection, filters)]


def find_experiment(experiment_id: int) -> Experiment | None:
    """Return None if the experiment has been deleted."""
    return next(iter(list_experiments(id=experiment_id)), None)


def update_experiment(experiment_id: int, **values: Any) -> None:
    with begin_write() as connection:
        experiment_store.update_experiment(connection, experiment_id, **values)


def delete_experiment(experiment_id: int) -> None:
    with begin_write() as connection:
        experiment_store.delete_experiment(connection, experiment_id)


def list_missing_units(experiment_id: int) -> list[str]:
    with begin_read() as connection:
        return experiment_store.list_unfinished_unit_names(connection, experiment_id)


def load_unit_values(
    experiment_id: int, column: experiment_store.UnitColumn, unit_names: Collection[str] | None = None
) -> dict[str, Any]:
    """Return the non-null values of `column` by unit name. The column "given" holds the units' inputs."""
    with begin_read() as connection:
        return experiment_store.get_unit_values(connection, experiment_id, column, unit_names)


def load_unit_outcome(experiment_id: int, unit_name: str) -> Any:
    """Return None if there is no such unit, or if it has no outcome yet."""
    return load_unit_values(experiment_id, "outcome", [unit_name]).get(unit_name)


def save_unit(experiment_id: int, unit_name: str, outcome: Any, detail: Any = None, *, done: bool = True) -> None:
    """Store a unit's final or, with done=False, partial outcome. A finished unit is never overwritten."""
    with begin_write() as connection:
        experiment_store.update_unfinished_unit(
            connection, experiment_id, unit_name, outcome=outcome, detail=detail, done=done
        )

"""The stored description of a plug-in's task, and the task that stands in for it when the plug-in is missing."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, cast

import pandas as pd
from numpy.random import Generator
from pydantic import Field, JsonValue, create_model
from pydantic.json_schema import SkipJsonSchema

from forgetlab.core.plugins import PluginError
from forgetlab.core.spec import Spec
from forgetlab.tasks.base import AnalysisType, Task
from forgetlab.tasks.kept_events import KeptEvents
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.word_pool import Items, WordPool, load_nouns
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import STANDALONE_WORDING, PromptTemplate
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import Event

ANALYSIS_METHODS = ("compute_columns", "compute_score", "compute_summary", "compute_metrics", "find_dependent_probes")
CLASS_ATTRIBUTES = ("title", "analysis_type", "time_column", "published", "no_replay_reason", "score_title")


class TaskDescription(Spec):
    """What listing, analysis and export read from a task. It is data only: nothing in it is imported or executed."""

    version: str
    base_kind: str
    """The kind of the built-in task that the plug-in extends, or ""."""
    setting_descriptions: dict[str, str]
    """By name, for each setting that the plug-in declares."""
    analysis_methods: tuple[str, ...]
    """The ANALYSIS_METHODS that it overrides, whose results need its code."""
    title: str
    analysis_type: AnalysisType
    time_column: Literal["lag", "test"]
    published: str
    no_replay_reason: str
    score_title: str
    columns: tuple[OutputColumn, ...]
    waits_s: tuple[int, ...] = Field(min_length=1)
    words: Items
    template: PromptTemplate
    templates: dict[str, PromptTemplate]
    """By wording. The standalone one is left out if it equals `template`, so that earlier studies keep their hashes."""
    vocabulary: tuple[str, ...] | None = Field(None, exclude_if=lambda words: words is None)
    """The result of `list_vocabulary`, on which scoring depends, if the plug-in overrides that method."""


def _find_built_in_base(task_class: type[Task]) -> type[Task]:
    """Return the nearest built-in ancestor that has a kind, or else Task."""
    for ancestor in task_class.__mro__:
        is_built_in_task = issubclass(ancestor, Task) and ancestor.__module__.startswith("forgetlab.tasks.")
        if is_built_in_task and not ancestor.model_fields["kind"].is_required():  # type: ignore[attr-defined]
            return ancestor
    return Task


def describe_task(task: Task) -> TaskDescription:
    task_class, base = type(task), _find_built_in_base(type(task))
    template, has_own_vocabulary = task.get_template(), task_class.list_vocabulary is not base.list_vocabulary
    return TaskDescription(
        version=task.plugin_version,
        base_kind="" if base is Task else base.get_kind(),
        setting_descriptions={
            name: field.description or ""
            for name, field in task_class.model_fields.items()
            if name not in Task.model_fields and repr(field) != repr(base.model_fields.get(name))
        },
        analysis_methods=tuple(
            name for name in ANALYSIS_METHODS if getattr(task_class, name) is not getattr(base, name)
        ),
        columns=task.list_output_columns(),
        waits_s=tuple(task.list_waits_s()),
        words=task.get_custom_words(),
        vocabulary=tuple(sorted(set(task.list_vocabulary(load_nouns())))) if has_own_vocabulary else None,
        template=template,
        templates=dict(item for item in task.get_templates().items() if item != (STANDALONE_WORDING, template)),
        **{name: getattr(task, name) for name in CLASS_ATTRIBUTES},
    )


class MissingTask(Task):
    """Answers from `plugin` what its class would, and generates no events."""

    plugin: SkipJsonSchema[TaskDescription]

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        raise PluginError(self.missing_reason)

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        raise PluginError(self.missing_reason)

    def get_template(self) -> PromptTemplate:
        return self.plugin.template

    def get_templates(self) -> dict[str, PromptTemplate]:
        return {STANDALONE_WORDING: self.plugin.template} | self.plugin.templates

    def list_waits_s(self) -> list[int]:
        return list(self.plugin.waits_s)

    def get_custom_words(self) -> Items:
        return self.plugin.words

    def list_vocabulary(self, nouns: Sequence[str]) -> Iterable[str]:
        return super().list_vocabulary(nouns) if self.plugin.vocabulary is None else self.plugin.vocabulary

    def list_output_columns(self) -> tuple[OutputColumn, ...]:
        return self.plugin.columns

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        return {} if self._needs_code("compute_summary") else super().compute_summary(rows)

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        return [] if self._needs_code("compute_metrics") else super().compute_metrics(rows)

    def compute_columns(self, rows: pd.DataFrame, scorer: Scorer) -> dict[str, pd.Series]:
        return {} if self._needs_code("compute_columns") else super().compute_columns(rows, scorer)

    def _needs_code(self, method_name: str) -> bool:
        """The base class's result would differ from the plug-in's, as would anything derived from its columns."""
        return not {method_name, "compute_columns"}.isdisjoint(self.plugin.analysis_methods)


def build_missing_task(table: dict[str, Any], description: TaskDescription, reason: str, base: type[Task]) -> Task:
    """Return a task with the settings in `table`, which are kept as they are, and the analyses of `base`."""
    task_class = _create_missing_class(description.model_dump_json(), reason, base)
    return task_class.model_validate(table | {"plugin": description})


@lru_cache(64)
def _create_missing_class(description_json: str, reason: str, base: type[Task]) -> type[MissingTask]:
    """Cached, since tasks are equal only if their classes are identical."""
    description = TaskDescription.model_validate_json(description_json)
    fields: dict[str, Any] = {
        name: (JsonValue, Field(None, description=text or None))
        for name, text in description.setting_descriptions.items()
        if name.isidentifier() and not name.startswith("_") and not hasattr(MissingTask, name)
    }
    bases: Any = (MissingTask, base)
    task_class = cast("type[MissingTask]", create_model("MissingTask", __base__=bases, **fields))
    for name in CLASS_ATTRIBUTES:
        setattr(task_class, name, getattr(description, name))
    if {"compute_score", "compute_columns"}.intersection(description.analysis_methods):
        task_class.score_title = ""
    if description.analysis_methods:
        method_names = ", ".join(description.analysis_methods)
        reason += f" Analyses and exports omit the results of its {method_names}."
        logging.getLogger("forgetlab").warning(reason)
    task_class.plugin_version, task_class.missing_reason = description.version, reason
    return task_class

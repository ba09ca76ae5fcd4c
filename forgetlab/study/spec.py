"""The Study model, which corresponds to one study file."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import not_
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError, convert_validation_errors, create_unknown_name_error
from forgetlab.core.formatting import format_count
from forgetlab.core.plugins import PluginError
from forgetlab.core.rng import create_rng
from forgetlab.core.spec import OneOrMore, Spec
from forgetlab.datasets.catalog import DATASETS
from forgetlab.evaluation.spec import RunSpec
from forgetlab.memory.registry import find_memory_class
from forgetlab.study.imported_scripts import MAX_PACKED_LENGTH, unpack_scripts
from forgetlab.study.recruitment import RecruitmentSettings
from forgetlab.study.settings import AnalysisSettings, ComprehensionCheck, ExclusionRules, Question, VisitSettings
from forgetlab.study.sweeps import ModelSweep
from forgetlab.tasks.base import Task
from forgetlab.tasks.event_validation import generate_validated_events
from forgetlab.tasks.registry import dump_task, parse_task
from forgetlab.tasks.word_pool import WordPool, get_item_words
from forgetlab.trials.prompts import STANDALONE_WORDING, PromptTemplate
from forgetlab.trials.scoring import Scorer, Scoring
from forgetlab.trials.script import Event, Script

MAX_RUNS = 2000
MAX_SCRIPT_DRAWS = 200


def _serialize_task(task: Task, info: SerializationInfo) -> dict[str, Any]:
    return dump_task(task, mode=info.mode, exclude_none=info.exclude_none, exclude_defaults=info.exclude_defaults)


TaskTable = Annotated[Task, BeforeValidator(parse_task), PlainSerializer(_serialize_task)]


def _validate_column_types(tasks: Sequence[Task]) -> None:
    """Tasks share one table of responses, so a column cannot hold one task's text and another's numbers."""
    columns = [(task.label, column) for task in tasks for column in task.list_output_columns()]
    numeric_labels = {column.name: label for label, column in columns if column.dtype != "str"}
    for label, column in columns:
        if column.dtype == "str" and numeric_labels.get(column.name, label) != label:
            raise ValueError(
                f"the column {column.name!r} of the task {label} holds text, but the task "
                f"{numeric_labels[column.name]} has a numeric column of that name; rename it."
            )


def _validate_unique_names(noun: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {noun}s have the name {name!r}; give each its own name.")


def upgrade_stored_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A study that was stored without `default_wording` predates the standalone wording, and keeps its default."""
    return {"default_wording": "plain"} | settings


class PromptTemplateOverride(Spec):
    """The fields that differ from a task's plain prompt template."""

    instructions: str | None = None
    lines: dict[str, str] = {}  # noqa: RUF012
    questions: dict[str, str] = {}  # noqa: RUF012
    choices: dict[str, str] = {}  # noqa: RUF012

    def apply_to(self, template: PromptTemplate) -> PromptTemplate:
        for field in ("lines", "questions"):
            for kind in getattr(self, field).keys() - getattr(template, field).keys():
                raise create_unknown_name_error(f"kind of event in {field} called", kind, getattr(template, field))
        merged_fields = {
            field: getattr(template, field) | getattr(self, field) for field in ("lines", "questions", "choices")
        }
        return template.model_copy(update=merged_fields | self.model_dump(include={"instructions"}, exclude_none=True))


class Study(Spec):
    name: str = Field(description="Ends the participant link: letters, digits, - and _")
    title: str = Field("Memory study", max_length=200, description="What participants read first")
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed and tasks give the same scripts")
    show_curve: bool = Field(False, description="Show participants their own curve at the end")
    imported: SkipJsonSchema[bool] = Field(False, exclude_if=lambda imported: not imported)
    """If true, the scripts and participants came from files, and the task settings do not describe them."""
    imported_scripts: SkipJsonSchema[str] = Field("", max_length=MAX_PACKED_LENGTH, exclude_if=not_)
    """In the copy of an imported study: the scripts that its task presents in place of generated ones."""
    dataset: SkipJsonSchema[str] = Field("", max_length=60, exclude_if=not_)
    """The public data set that created the study. Unless it is `imported`, the study is the generated companion."""
    scoring: Scoring = Scoring()
    analysis: AnalysisSettings = AnalysisSettings()
    visit: VisitSettings = VisitSettings()
    recruitment: RecruitmentSettings = RecruitmentSettings()
    exclude: ExclusionRules = ExclusionRules()
    translate: dict[str, str] = Field({}, max_length=2000)
    question: Annotated[tuple[Question, ...], OneOrMore] = Field((), max_length=100)
    check: Annotated[tuple[ComprehensionCheck, ...], OneOrMore] = Field((), max_length=100)
    task: Annotated[tuple[TaskTable, ...], OneOrMore] = Field(min_length=1, max_length=30)
    wording: dict[str, dict[str, PromptTemplateOverride]] = Field({}, max_length=50)
    default_wording: SkipJsonSchema[Literal["standalone", "plain"]] = "standalone"
    """The wording of a model that states none, unless it is a chat model."""
    model: Annotated[tuple[ModelSweep, ...], OneOrMore] = Field((), max_length=100)

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII):
            raise ValueError(
                "use 1 to 60 letters, digits, - and _, since the name is part of the participant link; "
                f"got {name[:80]!r}."
            )
        return name

    @field_validator("model")
    @classmethod
    def _apply_default_wording(cls, sweeps: tuple[ModelSweep, ...], info: ValidationInfo) -> tuple[ModelSweep, ...]:
        is_plain = info.data.get("default_wording") == "plain"
        return tuple(sweep.inherit_wording(()) for sweep in sweeps) if is_plain else sweeps

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        conditions = self.list_conditions()
        for condition in conditions:
            _validate_unique_names("task", (task.label for task in self.list_condition_tasks(condition)))
        _validate_unique_names("question", (question.name for question in self.question))
        tasks_by_label = self.get_tasks_by_label()
        for task in self.task:
            first_task = tasks_by_label[task.label]
            if first_task.kind != task.kind or first_task.get_template() != task.get_template():
                raise ValueError(
                    f"the tasks named {task.label!r} differ in kind or prompt template, so they cannot share a chart; "
                    "give each its own name."
                )
        _validate_column_types(self.task)
        if self.imported_scripts:
            if len(self.task) > 1:
                raise ValueError(f"a study with imported scripts has one task; got {len(self.task)}.")
            unpack_scripts(self.imported_scripts).validate_task(self.task[0])
        for check in self.check:
            if check.task and check.task not in tasks_by_label:
                raise create_unknown_name_error("task to check called", check.task, tasks_by_label)
        if 0 < self.recruitment.max_scripts < len(conditions):
            raise ValueError(
                f"max_scripts must be at least the number of conditions, {len(conditions)}; "
                f"got {self.recruitment.max_scripts}."
            )
        self.recruitment.validate_completions(self.count_parts())
        for task in self.task:
            if self.model and not task.is_replayable:
                raise ValueError(task.no_replay_reason)
        self.list_run_specs()  # Validates the wordings and the number of runs.
        return self

    @property
    def stops_model_scripts(self) -> bool:
        """A data set's generated study is scored only up to the stop, and most of its cost lies beyond that."""
        return bool(self.dataset) and not self.imported

    def get_tasks_by_label(self) -> dict[str, Task]:
        """Return the first task with each label. Other conditions may have it with different settings."""
        tasks_by_label: dict[str, Task] = {}
        for task in self.task:
            tasks_by_label.setdefault(task.label, task)
        return tasks_by_label

    def list_conditions(self) -> list[str]:
        return list(dict.fromkeys(task.condition for task in self.task if task.condition)) or [""]

    def get_condition(self, script_number: int) -> str:
        """Return the condition of `script_number`. Numbers start at 1, and cycle through the conditions."""
        conditions = self.list_conditions()
        return conditions[(script_number - 1) % len(conditions)]

    def list_condition_tasks(self, condition: str) -> list[Task]:
        return [task for task in self.task if task.condition in ("", condition)]

    def count_parts(self) -> int:
        """Return the maximum number of parts in any condition."""
        return max(
            len({*task.list_waits_s() for task in self.list_condition_tasks(condition)})
            for condition in self.list_conditions()
        )

    def build_link(self) -> str:
        """Return the participant link, with the placeholder that a recruiter fills in."""
        if self.imported:
            return f"No link: {self.name} was imported, and takes no participants."
        return self.recruitment.build_link(load_config().build_participant_link(self.name))

    def dump_design(self) -> dict[str, Any]:
        """Return the settings that determine the scripts. They cannot change once the study has a record."""
        design = {"seed": self.seed, "task": [task.model_dump(mode="json", exclude={"plugin"}) for task in self.task]}
        return design | self.model_dump(include={"imported_scripts"})

    def require_task_plugins(self) -> None:
        """Raise PluginError if the plug-in of a task is missing."""
        if reasons := dict.fromkeys(task.missing_reason for task in self.task if task.missing_reason):
            raise PluginError(" ".join(reasons))

    def generate_scripts(self, script_number: int, nouns: Sequence[str], draws: int = MAX_SCRIPT_DRAWS) -> list[Script]:
        """Generate a script for each task in the condition of `script_number`. No word occurs in two tasks.

        The number of fillers is random, so a script that exhausts its word list is drawn again, at most `draws` times.
        """
        self.require_task_plugins()
        if self.imported_scripts:
            events = unpack_scripts(self.imported_scripts).build_events(self.task[0], script_number)
            return [Script(self.task[0].label, script_number, events)]
        used_words: set[str] = set()
        scripts = []
        for task in self.list_condition_tasks(self.get_condition(script_number)):
            try:
                events, used_words = self._draw_events(task, script_number, nouns, used_words, draws)
            except UserError as error:
                error_type = PluginError if task.plugin_version else UserError
                raise error_type(f"In the task {task.label}, {error}") from error.__cause__
            scripts.append(Script(task.label, script_number, events))
        return scripts

    def _draw_events(
        self, task: Task, script_number: int, nouns: Sequence[str], earlier_words: set[str], max_draws: int
    ) -> tuple[tuple[Event, ...], set[str]]:
        """Return the events of the first draw that has enough words, and `earlier_words` plus its own words."""
        for draw_index in range(max_draws):
            rng_path: list[int | str] = [task.label, script_number]
            if draw_index > 0:
                rng_path.append(draw_index)
            used_words = set(earlier_words)
            pool = WordPool(task.get_custom_words() or nouns, create_rng(self.seed, "words", *rng_path), used_words)
            rng = create_rng(self.seed, *rng_path)
            events = (
                generate_validated_events(task, pool, rng) if task.plugin_version else task.generate_script(pool, rng)
            )
            if not pool.missing_item_count:
                return events, used_words
        raise pool.create_shortage_error()

    def create_scorer(self, label: str, nouns: Sequence[str]) -> Scorer:
        return Scorer(self.scoring, (*task.list_vocabulary(nouns) for task in self.task if task.label == label))

    def get_templates(self, wording: str) -> dict[str, PromptTemplate]:
        """Return the prompt template named `wording`, by task label.

        A template from the study's [wording] table leaves the tasks that it does not name at their plain template.
        """
        overrides_by_wording = {name.lower(): overrides for name, overrides in self.wording.items()}
        overrides = overrides_by_wording.get(wording)
        tasks_by_label = self.get_tasks_by_label()
        for label in (overrides or {}).keys() - tasks_by_label.keys():
            raise create_unknown_name_error(f"task for the wording {wording} called", label, tasks_by_label)
        templates = {}
        for label, task in tasks_by_label.items():
            if overrides is not None:
                templates[label] = overrides.get(label, PromptTemplateOverride()).apply_to(task.get_template())
            elif wording in task.get_templates():
                templates[label] = task.get_templates()[wording]
            elif wording == STANDALONE_WORDING:  # A plug-in may have replaced get_templates.
                templates[label] = task.get_template()
            else:
                raise create_unknown_name_error("wording", wording, [*task.get_templates(), *overrides_by_wording])
        return templates

    def list_run_specs(self) -> list[tuple[RunSpec, int]]:
        """Return each distinct run, with the number of scripts to evaluate even if no participant has taken them."""
        runs_by_key = {}
        waits = self.count_parts() > 1
        plugin_tasks = tuple(dict.fromkeys(task.kind for task in self.task if task.plugin_version))
        # The sort makes the largest script count win where sweeps share a run.
        for sweep in sorted(self.model, key=lambda sweep: sweep.scripts):
            templates_by_wording = {name: self.get_templates(name.lower()) for name in sweep.wording}
            for run_spec in sweep.list_run_specs(templates_by_wording, waits=waits, plugin_tasks=plugin_tasks):
                runs_by_key[run_spec.compute_key()] = run_spec, sweep.scripts
                if len(runs_by_key) > MAX_RUNS:
                    raise UserError(f"A study may ask for at most {MAX_RUNS:,} runs; sweep over fewer values.")
        return list(runs_by_key.values())

    def resolve_wording(self, sweep: ModelSweep) -> ModelSweep:
        """Return `sweep`, with this study's default wording if it states none."""
        return sweep.inherit_wording(self.model) if self.default_wording == "plain" else sweep

    def add_sweeps(self, sweeps: Iterable[ModelSweep]) -> Study:
        """Return a copy with each of `sweeps` that the study does not have yet appended."""
        added_sweeps = map(self.resolve_wording, sweeps)
        return self.replace_settings(model=list(dict.fromkeys([*self.model, *added_sweeps])))

    def describe_word_lists(self) -> list[str]:
        """Return the size and first items of each custom word list, so that a header parsed as a word is noticed."""

        def name_condition(task: Task, text: str) -> str:
            return f"Condition {task.condition}: {text}" if task.condition else text

        descriptions = [
            name_condition(
                task,
                f"{task.label} has {len(items):,} items of your own: "
                f"{', '.join(' - '.join(get_item_words(item)) for item in items[:3])}, …",
            )
            for task in self.task
            if (items := task.get_custom_words())
        ]
        if self.imported_scripts:
            descriptions.append(self.describe_imported_scripts())
        return descriptions + [name_condition(task, text) for task in self.task if (text := task.describe_materials())]

    def describe_imported_scripts(self) -> str:
        script_count = len(unpack_scripts(self.imported_scripts).scripts)
        return f"The task {self.task[0].label} presents {format_count(script_count, 'script')} from an imported study."

    def replace_settings(self, **changes: Any) -> Study:
        with convert_validation_errors():
            return Study.model_validate(self.model_dump() | changes)

    def _format_attribution_comment(self) -> str:
        """Return the citation and licence of the study's data set, which exports carry in their study file."""
        if self.dataset not in DATASETS:
            return ""
        return textwrap.indent(DATASETS[self.dataset].source.format_attribution(), "# ") + "\n"

    def to_toml(self) -> str:
        """Serialize without empty lists and tables, since TOML forbids a [[question]] after `question = []`."""
        table = self.model_dump(mode="json", exclude_none=True)
        # A plug-in's description is derived again on parsing, so it is written only if the plug-in is missing.
        for task, task_table in zip(self.task, table["task"], strict=True):
            if not task.missing_reason:
                task_table.pop("plugin", None)
        for sweep, sweep_table in zip(self.model, table["model"], strict=True):
            if all(map(find_memory_class, sweep.memory)):
                sweep_table.pop("plugins", None)
        return self._format_attribution_comment() + tomli_w.dumps(
            {key: value for key, value in table.items() if value not in ([], {})}, multiline_strings=True
        )

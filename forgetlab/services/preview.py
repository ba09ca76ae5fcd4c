"""A task's screens and prompts before anyone takes it. Nothing is stored, so the design stays editable."""

from dataclasses import dataclass

import pandas as pd

from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.tasks.word_pool import load_nouns
from forgetlab.trials.prompts import PromptBuilder
from forgetlab.trials.script import Event, Script


@dataclass(frozen=True)
class TaskPreview:
    study: Study
    task: Task
    script: Script

    def list_probe_trials(self) -> list[int]:
        """Return the trials that a model is asked: the scored probes."""
        return [trial for trial, event in enumerate(self.script.events) if event.targets]

    def list_wordings(self) -> list[str]:
        """Return the names of the wordings, with the study's default first."""
        names = [self.study.default_wording, *self.task.get_templates(), *map(str.lower, self.study.wording)]
        return list(dict.fromkeys(names))

    def format_prompt(self, trial: int | None = None, wording: str = "") -> str:
        """Return the prompt of the probe `trial`, by default the last, under the memory `full` and without filler."""
        probe_trials = self.list_probe_trials()
        if not probe_trials:
            raise UserError(f"The task {self.task.label} has no scored probe, so a model gets no prompt.")
        if trial is None:
            trial = probe_trials[-1]
        if trial not in probe_trials:
            raise UserError(f"trial must be a scored probe, such as {probe_trials[0]}; got {trial!r}.")
        templates = self.study.get_templates(wording.lower() or self.study.default_wording)
        builder = PromptBuilder(templates[self.task.label], self.script.events)
        return builder.format_history(trial, None) + builder.format_question(trial)

    def tabulate_screens(self) -> pd.DataFrame:
        """Return one row for each event. A cell with several values separates them with " | "."""
        rows = [{"trial": trial} | _describe_event(event) for trial, event in enumerate(self.script.events)]
        return pd.DataFrame(rows).astype({"show_ms": "Int64"})


def _describe_event(event: Event) -> dict[str, object]:
    return {
        "practice": event.practice,
        "show": event.text or " | ".join(event.show),
        "show_ms": event.show_ms or None,
        "answer_type": event.ask.kind if event.ask else "",
        "question": event.ask.prompt if event.ask else "",
        "options": " | ".join(event.ask.options) if event.ask else "",
        "target": " | ".join(target.text for target in event.targets),
        "lag": " | ".join(str(min(target.lags)) for target in event.targets if target.lags),
        "feedback": event.feedback,
    }


def find_script_number(study: Study, task: Task, index: int = 0) -> int:
    """Return the number of the script at `index` among those whose condition has `task`."""
    conditions = study.list_conditions()
    if not task.condition:
        return index + 1
    return conditions.index(task.condition) + 1 + index * len(conditions)


def build_task_preview(study: Study, label: str = "", script_number: int = 1) -> TaskPreview:
    """Generate the script of the task `label`, by default the first, that has `script_number`."""
    if study.imported:
        raise UserError(f"The study {study.name!r} was imported, so its settings generate no script to preview.")
    if not isinstance(script_number, int) or script_number < 1:
        raise UserError(f"script must be a whole number from 1; got {script_number!r}.")
    tasks = {task.label: task for task in study.list_condition_tasks(study.get_condition(script_number))}
    label = label or next(iter(tasks))
    if label not in tasks:
        raise create_unknown_name_error(f"task in script {script_number} called", label, tasks)
    scripts = {script.task: script for script in study.generate_scripts(script_number, load_nouns())}
    return TaskPreview(study, tasks[label], scripts[label])

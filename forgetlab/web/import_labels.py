"""The labels of the Imports page's controls. The import's process uses them too, to name controls in messages."""

from collections.abc import Callable
from dataclasses import dataclass

from forgetlab.services.importing import use_option_formatter
from forgetlab.tasks.base import Task


@dataclass(frozen=True)
class FileKind:
    label: str
    description: str


FILE_KINDS = frozendict(
    {
        "trials": FileKind("Trials only", "One row for each test, scored or not. Models cannot replay it."),
        "recognition": FileKind("Recognition", "One row for each word that was studied or tested, in order."),
        "paired-associates": FileKind("Paired associates", "One row for each study or test of a pair, in order."),
        "free-recall": FileKind(
            "Free recall", "One row for each word that was studied or recalled, as in psifr, or one row for each list."
        ),
        "digit-span": FileKind("Digit span", "One row for each sequence of digits, with the answer."),
        "n-back": FileKind("N-back", "One row for each letter, in order."),
        "variable-mapping": FileKind("Variable mapping", "One row for each statement or question, in order."),
        "custom": FileKind("Multiple choice or other", "One row for each display or question, in order."),
        "die": FileKind("Drifting probability", "One row for each outcome, with the estimated probability."),
        "gaussian": FileKind("Drifting mean", "One row for each outcome, with the estimated mean."),
    }
)
"""By the value of ColumnMapping.task."""
CONTROL_LABELS = frozendict(
    task="What the file holds",
    delay_s="Delay (s)",
    rt_ms="Response time (ms)",
    rt_s="Response time (s)",
    show_ms="Display time (ms)",
    keep="Further columns",
    feedback_column="Feedback",
    model_column="Model",
    model_name="Model of every row",
    anonymous="No ids",
    keep_identical="Keep identical files",
    feedback="Feedback after each test",
    reverse="Reverse order",
    level="N of each block",
    fixed_level="N of every block",
    map="Recode values",
    where="Keep only some rows",
    study_rows="Studied rows",
    scale="Ends of the scale",
    sheet="Sheet or JSON path",
)
"""The fields of ColumnMapping whose label is not their name."""
KEEP_OTHER_VALUES_LABEL = "Keep the other values"


def get_control_label(field_name: str) -> str:
    return CONTROL_LABELS.get(field_name, field_name.replace("_", " ").capitalize())


def format_control_name(field_name: str, value: str = "") -> str:
    """Name a control in a message. The command's placeholders and syntax, as in COLUMN=VALUE, are omitted."""
    if field_name == "ignore":
        column = f"the column {value!r}" if value else "the column"
        return f"{column} no role, with the × in its box"
    if field_name == "map" and value.endswith("*=*"):
        return f"“{KEEP_OTHER_VALUES_LABEL}”"
    label = f"“{get_control_label(field_name)}”"
    if field_name == "task" and value:
        values = (FILE_KINDS[task].label if task in FILE_KINDS else task for task in value.split(" or "))
        return f"{label}: {' or '.join(values)}"
    return label if not value or value.isupper() or "=" in value else f"{label} ({value})"


def describe_missing_replay(task: Task) -> str:
    """Return `task.no_replay_reason`, with the control of the Imports page in place of the command's option."""
    return task.no_replay_reason.replace("with --task", f"on the Imports page, and set {format_control_name('task')}")


def call_with_control_names[T](function: Callable[[], T]) -> T:
    with use_option_formatter(format_control_name):
        return function()

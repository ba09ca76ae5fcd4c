"""The controls that choose a ColumnMapping: each column's role, recoded values and row filters."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import streamlit as st

from forgetlab.core.hashing import compute_digest
from forgetlab.core.tables import normalize_header
from forgetlab.services.importing import ColumnMapping, guess_columns
from forgetlab.services.importing.column_mapping import OPTIONS_BY_TASK, ROLES_BY_TASK, get_required_roles
from forgetlab.services.importing.recoding import WILDCARD
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.widgets import escape_markdown
from forgetlab.web.import_labels import FILE_KINDS, KEEP_OTHER_VALUES_LABEL, get_control_label

COMMON_HEADERS = frozendict(
    participant=("subject", "subject_id", "participant_id", "prolific_pid", "workerid"), cue=("word", "stimulus")
)
"""Headers that are preselected for a role to which the importer assigns no column."""
SCORING_ROLES = ("correct", "answer", "target")
SECONDARY_ROLES = ("condition", "model_column", "sequence", "order", "rt_ms", "rt_s", "keep")
"""These are in the expander unless they were guessed, as are TASK_SPECIFIC_SECONDARY_ROLES."""
TASK_SPECIFIC_SECONDARY_ROLES = ("foil", "position", "phase", "item", "show_ms", "practice", "feedback_column")
HELP_TEXTS = frozendict(keep="Further columns for the export, and for splitting the results")
OPERATOR_LABELS = frozendict({"=": "is any of", "!=": "is none of"})
COLUMN_COUNT = 4
MAX_LISTED_VALUE_COUNT = 12
"""To recode a column with more distinct values, the user first chooses among them."""

type Settings = dict[str, Any]
type ValuesByColumn = Mapping[str, Sequence[str]]


@dataclass
class ColumnSelection:
    """The state of the controls for the roles of one kind of file."""

    task: str
    column_names: list[str]
    importer_guesses: Settings
    """What the importer fills in for a field that is left unset."""
    guesses: Settings
    """`importer_guesses`, and the columns that COMMON_HEADERS suggests."""
    values: Settings = field(default_factory=dict)

    def list_unassigned_roles(self) -> list[str]:
        return [role for role in _list_required_roles(self.task) if role in self.values and not self.values[role]]

    def build_settings(self, other_settings: Settings) -> Settings:
        """Return the settings under which the importer uses exactly the columns that the controls show.

        Its own guesses stay unset, so that it checks them against the data. It ignores those that were cleared.
        """
        changed_values = {
            role: value for role, value in self.values.items() if value != self.importer_guesses.get(role)
        }
        settings = {name: value for name, value in (other_settings | changed_values).items() if value}
        cleared_roles = [role for role, value in self.values.items() if not value]
        settings["ignore"] = []
        while True:  # Ignoring one column can make the importer guess another.
            guesses = _guess_columns({"task": self.task} | settings, self.column_names)
            cleared_columns = [guesses[role] for role in cleared_roles if role in guesses]
            if not cleared_columns:
                return settings | {role: value for role, value in self.values.items() if value and role not in guesses}
            settings["ignore"] += cleared_columns


def _list_required_roles(task: str) -> list[str]:
    """`correct` is optional, since the importer can score."""
    return ["participant", *(role for role in get_required_roles(task) if role != "correct")]


def name_import_controls() -> AbstractContextManager[None]:
    return name_controls(**{name: get_control_label(name) for name in ColumnMapping.model_fields})


def _guess_columns(settings: Settings, column_names: Sequence[str]) -> dict[str, str]:
    with name_import_controls():
        return guess_columns(ColumnMapping.model_validate(settings), column_names)


def _is_multiple(role: str) -> bool:
    return bool(ColumnMapping.model_fields[role].default == ())


def _get_help(field_name: str) -> str | None:
    return HELP_TEXTS.get(field_name, ColumnMapping.model_fields[field_name].description)


def select_file_kind() -> str:
    task = st.radio(
        get_control_label("task"),
        FILE_KINDS,
        format_func=lambda task: FILE_KINDS[task].label,
        horizontal=True,
        help="Models can replay a file that holds the stimuli in the order in which people saw them.",
    )
    st.caption(FILE_KINDS[task].description)
    return task


def _guess_selection(task: str, column_names: list[str]) -> ColumnSelection:
    names_by_header = {normalize_header(name): name for name in reversed(column_names)}
    guessed_settings = _guess_columns({"task": task}, column_names)
    importer_guesses: Settings = {}
    for role in guessed_settings.keys() & ROLES_BY_TASK[task]:
        name = names_by_header[normalize_header(guessed_settings[role])]
        importer_guesses[role] = [name] if _is_multiple(role) else name
    guesses = dict(importer_guesses)
    for role in COMMON_HEADERS.keys() & _list_required_roles(task):
        names = [names_by_header[header] for header in COMMON_HEADERS[role] if header in names_by_header]
        if names:
            guesses.setdefault(role, names[:1] if _is_multiple(role) else names[0])
    return ColumnSelection(task, column_names, importer_guesses, guesses)


def select_options(task: str, values_by_column: ValuesByColumn) -> Settings | None:
    """Return the fields of a ColumnMapping, or None while a required role has no column."""
    selection = _guess_selection(task, list(values_by_column))
    roles = list(dict.fromkeys([*_list_required_roles(task), *ROLES_BY_TASK[task], "keep"]))
    roles.sort(key=lambda role: role not in (*_list_required_roles(task), *SCORING_ROLES))
    secondary_roles = {*SECONDARY_ROLES, *TASK_SPECIFIC_SECONDARY_ROLES} - selection.guesses.keys()
    st.subheader("Columns", anchor=False)
    if set(SCORING_ROLES) <= set(roles):
        st.caption("Choose “Correct” if the file has scores. Otherwise “Answer” is scored, as a model's would be.")
    _select_columns(selection, [role for role in roles if role not in secondary_roles])
    settings = _select_task_options(task)
    with st.expander("More columns: conditions, models, order and times"):
        _select_columns(selection, [role for role in roles if role in secondary_roles])
        settings["model_name"] = st.text_input(
            get_control_label("model_name"),
            help=_get_help("model_name"),
            placeholder="None: people answered",
            width=400,
        ).strip()
    with st.expander("Recode values, such as key codes and ratings"):
        settings["map"] = _select_value_maps(values_by_column)
    with st.expander("Select rows"):
        settings["where"] = _select_filters("where", "such as those of the test phase", values_by_column)
        if "study_rows" in OPTIONS_BY_TASK.get(task, ()):
            settings["study_rows"] = _select_filters("study_rows", "if not those without a response", values_by_column)
    if settings["anonymous"] or (settings["model_name"] and not selection.values["participant"]):
        del selection.values["participant"]
    if unassigned_roles := selection.list_unassigned_roles():
        hint = " If each file is one person, tick “No ids”." if "participant" in unassigned_roles else ""
        st.info(f"Choose the column for: {', '.join(map(get_control_label, unassigned_roles))}.{hint}")
        return None
    if task == "trials" and not any(selection.values[role] for role in SCORING_ROLES):
        st.info("Choose the column for “Correct”, or those for “Answer” and “Target”.")
        return None
    if selection.values.get("answer") and selection.values["answer"] == selection.values.get("target"):
        st.info("“Answer” and “Target” have the same column; change or clear one.")
        return None
    return selection.build_settings(settings)


def _select_columns(selection: ColumnSelection, roles: Sequence[str]) -> None:
    key_prefix = compute_digest(selection.task, selection.column_names)
    for row_roles in batched(roles, COLUMN_COUNT, strict=False):
        for container, role in zip(st.columns(COLUMN_COUNT), row_roles, strict=False):
            with container.container(gap=None):
                selection.values[role] = _select_column(selection, role, f"{key_prefix} {role}")


def _select_column(selection: ColumnSelection, role: str, key: str) -> str | list[str] | None:
    guess = selection.guesses.get(role)
    # A select box can be cleared only if its default is None, so the guess is its initial state instead.
    if guess:
        st.session_state.setdefault(key, guess)
    label = get_control_label(role)
    if role in _list_required_roles(selection.task):
        label += " \\*"
    options: dict[str, Any] = {"key": key, "help": _get_help(role), "placeholder": "None"}
    value: str | list[str] | None
    if _is_multiple(role):
        value = st.multiselect(label, selection.column_names, **options)
    else:
        value = st.selectbox(label, selection.column_names, None, **options)
    if guess and value == guess:
        st.caption("Guessed from its name")
    return value


def _select_task_options(task: str) -> Settings:
    options = ("anonymous", "keep_identical", *OPTIONS_BY_TASK.get(task, ()))
    settings: Settings = {}
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        for name in options:
            label = get_control_label(name)
            if ColumnMapping.model_fields[name].annotation is bool:
                settings[name] = st.checkbox(label, help=_get_help(name))
            elif name == "fixed_level":
                settings[name] = st.number_input(label, 1, value=None, help=_get_help(name), width=200)
            elif name == "estimate_timing":
                settings[name] = st.selectbox(
                    label,
                    ("after", "before"),
                    None,
                    format_func=lambda timing: f"{timing.capitalize()} its row's outcome",
                    help=_get_help(name),
                    placeholder="After, checked against the data",
                    width=280,
                )
            elif name == "scale":
                bounds = [st.number_input(f"{label}: {end}", value=None, width=200) for end in ("lowest", "highest")]
                settings[name] = None if None in bounds else bounds
    return settings


def _format_cell(value: str) -> str:
    return value or "(empty)"


def _select_value_maps(values_by_column: ValuesByColumn) -> list[str]:
    """Return the replacements in the form COLUMN:FROM=TO."""
    replacements = []
    st.caption("For example, key 49 becomes old, or ratings 4 to 6 become 1.")
    for column_name in st.multiselect("Columns to recode", values_by_column, placeholder="No column", width=600):
        values = sorted(values_by_column[column_name], key=lambda value: (len(value), value))
        if len(values) > MAX_LISTED_VALUE_COUNT:
            label = f"Values of {escape_markdown(column_name)} to recode"
            values = st.multiselect(label, values, format_func=_format_cell, accept_new_options=True, width=600)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            for value in values:
                label = escape_markdown(f"{column_name}: {_format_cell(value)} becomes")
                key = f"map {compute_digest(column_name, value)}"
                if new_value := st.text_input(label, key=key, width=190).strip():
                    replacements.append(f"{column_name}:{value}={new_value}")
        if st.checkbox(KEEP_OTHER_VALUES_LABEL, key=f"map others {column_name}"):
            replacements.append(f"{column_name}:{WILDCARD}={WILDCARD}")
    return replacements


def _select_filters(field_name: str, hint: str, values_by_column: ValuesByColumn) -> list[str]:
    """Return row filters in the form COLUMN=VALUE or COLUMN!=VALUE."""
    filters = []
    label = f"{get_control_label(field_name)}, {hint}"
    for column_name in st.multiselect(label, values_by_column, placeholder="Choose a column", width=600):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            operator = st.selectbox(
                escape_markdown(column_name),
                OPERATOR_LABELS,
                format_func=OPERATOR_LABELS.__getitem__,
                key=f"{field_name} operator {column_name}",
                width=200,
            )
            selected_values = st.multiselect(
                f"Values of {escape_markdown(column_name)}",
                values_by_column[column_name],
                format_func=_format_cell,
                key=f"{field_name} values {column_name}",
                accept_new_options=True,
                width=384,
            )
        filters += [f"{column_name}{operator}{value}" for value in selected_values]
    return filters

"""The form with all of a study's settings, for a new study and for a stored one."""

from collections.abc import Callable

import streamlit as st

from forgetlab.services.studies import create_study, get_study, is_design_frozen
from forgetlab.study.merging import Settings, dump_settings
from forgetlab.study.spec import Study
from forgetlab.tasks.registry import TASKS
from forgetlab.web.components.drafts import Draft, get_draft, render_save_buttons
from forgetlab.web.components.forms import render_draft_fields
from forgetlab.web.components.list_editor import render_table_list
from forgetlab.web.components.preview import render_task_preview
from forgetlab.web.components.study_actions import render_copy_form, show_saved_study
from forgetlab.web.components.study_validation import (
    TAB_LABELS,
    TABLE_MODELS,
    name_controls_in_errors,
    validate_draft,
    validate_settings,
)
from forgetlab.web.components.task_editor import render_task_list
from forgetlab.web.components.text_editors import render_translation_editor, render_wording_editor
from forgetlab.web.components.widgets import escape_markdown, show_user_errors

TABLE_CAPTIONS = frozendict(
    question="Asked before the first task, such as age. Each becomes a column of the participants table.",
    check="Questions on the instructions, asked after a task's practice.",
    visit="What people meet around the tasks. A changed consent text gets a new version.",
    recruitment="Where people come from, and how they prove that they took part.",
    exclude="They apply to everyone, past and future, and to the matched model rows.",
    scoring="It holds for people and models alike, and scores the answers already given anew.",
    analysis="What counts as human-like. Set it before you look at the data.",
)
ADD_BUTTON_LABELS = frozendict(question="Add question", check="Add check")
"""By the name of each list of tables."""
FROZEN_NOTE = (
    "The tasks and the seed are frozen, because a participant or a model has begun, and all data of a study must come "
    "from one design. To change them, edit a copy. Everything else can still be changed here."
)
IMPORTED_NOTE = "The tasks and the seed cannot be changed, because this study's trials were imported."


@st.fragment
@show_user_errors()
def render_new_study_editor() -> None:
    draft = get_draft("new", _build_default_settings())
    render_draft_fields(draft, Study, (), skip=["model", *TAB_LABELS])
    _render_tabs(draft, is_frozen=False)
    if render_save_buttons(draft, "Create study"):
        with name_controls_in_errors(draft):
            study = validate_draft(draft)
            create_study(study, from_file=False)
        draft.discard()
        show_saved_study(study.name)


@st.fragment
@show_user_errors()
def render_study_editor(study_name: str) -> None:
    """All tabs are saved together, since a change of tasks can require one of checks or completion codes."""
    stored = get_study(study_name)
    draft = get_draft(f"{stored.id}.editor", dump_settings(stored.study))
    is_frozen = stored.study.imported or is_design_frozen(study_name)
    # The container keeps the position of the elements below, whose state a design that freezes would otherwise reset.
    with st.container():
        if stored.study.imported:
            st.info(IMPORTED_NOTE, icon=":material/lock:")
        elif is_frozen:
            st.info(FROZEN_NOTE, icon=":material/lock:")
            render_copy_form(stored, "frozen", "Make an editable copy")
    render_draft_fields(draft, Study, (), skip=["name", "model", *TAB_LABELS], disabled=["seed"] if is_frozen else [])
    _render_tabs(draft, is_frozen=is_frozen)
    if render_save_buttons(draft, "Save changes"):
        with name_controls_in_errors(draft):
            validate_draft(draft)
            draft.save(study_name)
        show_saved_study(study_name)


def _build_default_settings() -> Settings:
    tasks = [{"kind": next(iter(TASKS))}]
    return dump_settings(Study.model_validate({"name": "default", "task": tasks})) | {"name": "", "task": tasks}


def _render_tabs(draft: Draft, *, is_frozen: bool) -> None:
    """The tabs that depend on the others' input come last, and are rendered only while they are open."""
    dependent_renderers: dict[str, Callable[[Draft, Study], None]] = {
        "preview": _render_preview,
        "translate": render_translation_editor,
        "wording": render_wording_editor,
    }
    is_imported = draft.stored["imported"]
    names = [name for name in TAB_LABELS if not (is_imported and name in ("task", "preview", "translate"))]
    containers = st.tabs([TAB_LABELS[name] for name in names], key=f"tabs {draft.key}", on_change="rerun")
    tabs = dict(zip(names, containers, strict=True))
    if not is_imported:
        with tabs["task"]:
            render_task_list(draft, disabled=is_frozen)
    for name, model in TABLE_MODELS.items():
        with tabs[name]:
            st.caption(TABLE_CAPTIONS[name])
            if name in ADD_BUTTON_LABELS:
                render_table_list(draft, name, model, ADD_BUTTON_LABELS[name])
            else:
                render_draft_fields(draft, model, (name,))
    for name, render_tab in dependent_renderers.items():
        if name in tabs and tabs[name].open:
            with tabs[name], show_user_errors(), name_controls_in_errors(draft):
                render_tab(draft, _build_preview_study(draft))


def _build_preview_study(draft: Draft) -> Study:
    """Return a study with only the settings that determine what participants and models read; it needs no name."""
    settings = draft.build_settings()
    keys = ("title", "seed", "task", "question", "check", "visit", "translate", "wording", "default_wording")
    return validate_settings({"name": "preview"} | {key: settings[key] for key in keys if key in settings})


def _render_preview(draft: Draft, study: Study) -> None:
    labels = [f"{task.label} ({task.condition})" if task.condition else task.label for task in study.task]
    label = st.selectbox("Task", labels, key=f"preview task {draft.key}", width=300)
    task = study.task[labels.index(label)]
    if task.missing_reason:
        st.info(escape_markdown(task.missing_reason))
    else:
        render_task_preview(study, task, key=f"preview {draft.key}")

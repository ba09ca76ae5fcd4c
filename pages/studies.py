"""Create, edit, copy and delete a study, get its links, and monitor its progress."""

import streamlit as st

from forgetlab.core.config import load_config
from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import get_dataset
from forgetlab.services.participants import load_participants
from forgetlab.services.plugins import list_plugin_warnings
from forgetlab.services.studies import StoredStudy, apply_file, create_study, get_study, list_study_names, preview_file
from forgetlab.services.study_input import parse_edited_study, parse_uploaded_study, will_freeze_design
from forgetlab.study.merging import dump_settings
from forgetlab.study.spec import Study
from forgetlab.web.components.drafts import get_draft, render_save_buttons
from forgetlab.web.components.exports import render_export_buttons
from forgetlab.web.components.live import render_live
from forgetlab.web.components.progress import render_model_progress
from forgetlab.web.components.sharing import render_sharing_controls
from forgetlab.web.components.sidebar import select_study
from forgetlab.web.components.study_actions import (
    render_copy_form,
    render_deletion_controls,
    render_notes,
    show_saved_study,
)
from forgetlab.web.components.study_editor import render_new_study_editor, render_study_editor
from forgetlab.web.components.task_editor import MAX_UPLOAD_MB
from forgetlab.web.components.uploads import decode_uploads
from forgetlab.web.components.widgets import (
    FREEZE_WARNING,
    confirm_action,
    escape_markdown,
    render_add_model_link,
    render_page_link,
    show_user_errors,
)
from forgetlab.web.downloads import render_download_button
from forgetlab.web.process_pool import pin_page_snapshot, run_job


@pin_page_snapshot()
def render_page() -> None:
    stored = select_study("Studies")
    render_notes()
    with st.container():
        for warning in run_job(list_plugin_warnings, stored.study.name if stored else None):
            st.warning(escape_markdown(warning))
    if stored:
        with st.container(border=True):
            _render_overview(stored)
    else:
        st.info("There is no study yet. Name one below; the other settings are ready to use.")
    st.subheader("New study", anchor=False)
    form_tab, file_tab = st.tabs(["From a form", "From a file"])
    with form_tab:
        render_new_study_editor()
    with file_tab, show_user_errors():
        _render_upload_form()


def _render_overview(stored: StoredStudy) -> None:
    study = stored.study
    title = "Imported" if study.imported and not study.dataset else escape_markdown(study.title)
    st.caption(f"{title} · {escape_markdown(', '.join(study.get_tasks_by_label()))}")
    if study.dataset:
        dataset = get_dataset(study.dataset)
        st.caption(f"{escape_markdown(dataset.citation)} [Source]({dataset.url}), {escape_markdown(dataset.licence)}.")
    for note in study.describe_word_lists():
        st.caption(escape_markdown(note))
    _render_links(stored)
    render_live(lambda: _render_progress(study))
    st.caption("Export one row for each response, of people and models alike:")
    render_export_buttons(study.name)
    with st.expander("Teaching: a QR code, and a link to the charts"):
        render_sharing_controls(stored)
    with st.expander("Settings"):
        render_study_editor(study.name)
    with st.expander("Settings as a study file"):
        _render_file_editor(stored)
    with st.expander("Copy or delete"):
        if not study.imported or study.task[0].is_replayable:
            st.caption(
                "A copy takes new participants, on the imported scripts."
                if study.imported
                else "A copy has the same settings, without data, completion codes or models on servers."
            )
            render_copy_form(stored, "actions", "Copy study")
        render_deletion_controls(stored)


def _render_links(stored: StoredStudy) -> None:
    study = stored.study
    if not study.imported:
        st.code(study.build_link(), language=None)
    with st.container(horizontal=True, vertical_alignment="center"):
        if not study.imported:
            link = load_config().build_participant_link(study.name)
            st.link_button("Take part", link, type="primary", icon=":material/open_in_new:")
            st.link_button("Preview", f"{link}?preview={stored.preview_key}", help="A try-out that does not count")
        render_download_button("Study file (private)", f"{study.name}.toml", _format_study_file, study.name)
        render_page_link("participants", f"Participants ({stored.status})")
        render_page_link("compare", "See the curves")


def _format_study_file(study_name: str) -> str:
    """Return the complete file, for editing. The redacted copy for sharing is in the zip export."""
    return get_study(study_name).study.to_toml()


def _render_progress(study: Study) -> None:
    participants = run_job(load_participants, study.name)
    with st.container(horizontal=True):
        st.metric("People who began", len(participants))
        st.metric("People who finished", int(participants["complete"].sum()))
    if study.model:
        render_model_progress(study.name)
    else:
        render_add_model_link()


@st.fragment
@show_user_errors()
def _render_file_editor(stored: StoredStudy) -> None:
    study_name, path = stored.study.name, ("text",)
    draft = get_draft(f"{stored.id}.file", {"text": stored.study.to_toml()})
    edited_text = st.text_area("TOML", draft.get_value(path), 500, **draft.get_widget_options(path))
    draft.set_value(path, edited_text)
    if render_save_buttons(draft, "Save study file"):
        base, edited = (parse_edited_study(study_name, text) for text in (draft.get_initial_value(path), edited_text))
        draft.save_changes(study_name, dump_settings(base), dump_settings(edited))
        show_saved_study(study_name)


def _render_upload_form() -> None:
    label = "A study file in TOML, with any word lists and trial tables that it names"
    uploads = st.file_uploader(label, accept_multiple_files=True, max_upload_size=MAX_UPLOAD_MB)
    if contents_by_name := decode_uploads(uploads, "study file"):
        study = parse_uploaded_study(contents_by_name)
        if study.name.lower() in map(str.lower, list_study_names()):
            _confirm_update(study)
        elif st.button(f"Create {escape_markdown(study.name)}", type="primary"):
            create_study(study)
            show_saved_study(study.name)


def _confirm_update(uploaded_study: Study) -> None:
    preview = preview_file(uploaded_study)
    study_name = preview.before.name
    if preview.after == preview.before:
        st.info(f"This file changes nothing in the study {escape_markdown(study_name)}.")
        return
    consequences = [f"The study {study_name} exists. This file changes it as follows.", *preview.describe_changes()]
    if will_freeze_design(study_name, preview.after.model):
        consequences.append(FREEZE_WARNING.format(study=study_name))
    action_key = compute_digest(uploaded_study.to_toml())
    if confirm_action(f"Update {escape_markdown(study_name)}", action_key, consequences, "Apply these changes"):
        apply_file(uploaded_study, preview)
        show_saved_study(study_name)

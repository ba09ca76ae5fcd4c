"""Import data that were collected with other software."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from forgetlab.core.errors import UserError
from forgetlab.core.formatting import format_count
from forgetlab.core.hashing import compute_digest
from forgetlab.core.tables import EncodingError
from forgetlab.services.importing import (
    ColumnMapping,
    FileSurvey,
    ImportReport,
    NamedFile,
    import_files,
    survey_files,
    use_option_formatter,
)
from forgetlab.services.studies import get_study, list_study_names
from forgetlab.web.components.import_options import name_import_controls, select_file_kind, select_options
from forgetlab.web.components.uploads import select_encoding, transcode_uploads
from forgetlab.web.components.widgets import escape_markdown, render_error, render_page_link, show_user_errors
from forgetlab.web.import_labels import call_with_control_names, format_control_name, get_control_label
from forgetlab.web.process_pool import run_long_job
from forgetlab.web.single_job import SingleJob

MAX_LISTED_FILE_COUNT = 10
"""A longer list of skipped files scrolls."""


def render_page() -> None:
    st.title("Imports")
    notice = None if list_study_names() else st.info("There is no study yet. Importing a file makes one.")
    is_directory = st.toggle("Upload a whole folder")
    uploads = st.file_uploader(
        "CSV, TSV, Excel, JSON or an E-Prime log, from jsPsych, JATOS, PsychoPy, Qualtrics or a spreadsheet. Give "
        "several files at once, or an archive (zip, jrzip, gz, xz).",
        accept_multiple_files="directory" if is_directory else True,
    )
    if uploads:
        with show_user_errors(), use_option_formatter(format_control_name):
            _render_uploads(uploads, is_directory=is_directory)
    if notice is not None and list_study_names():  # The import above has created the first study.
        notice.empty()


def _pack_directory(uploads: Sequence[UploadedFile]) -> NamedFile:
    """Return the uploads as one archive, whose other files are skipped as in a directory that the command reads."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, upload in {upload.name: upload for upload in uploads}.items():
            archive.writestr(zipfile.ZipInfo(name), upload.getvalue())
    return f"{PurePosixPath(uploads[0].name).parts[0]}.zip", buffer.getvalue()


def _render_uploads(uploads: Sequence[UploadedFile], *, is_directory: bool) -> None:
    upload_key = compute_digest([upload.file_id for upload in uploads])
    files = [_pack_directory(uploads)] if is_directory else [(upload.name, upload.getvalue()) for upload in uploads]
    layout, survey = _select_layout(files, upload_key)
    task = select_file_kind()
    settings = select_options(task, survey.values_by_column)
    if settings is None:
        return
    st.subheader("Preview", anchor=False)
    with name_import_controls():
        mapping = ColumnMapping.model_validate({"task": task} | settings | layout)
    if mapping.has_replayed_text and not is_directory:
        contents = transcode_uploads(uploads, "imports")
        if contents is None:
            return
        files = [(upload.name, content) for upload, content in zip(uploads, contents, strict=True)]
    _render_import_form(files, mapping, upload_key, survey)


@st.cache_data(max_entries=2, ttl=600, show_spinner="Reading…")
def _survey_uploads(upload_key: str, layout: dict[str, Any], _files: list[NamedFile]) -> FileSurvey:
    """`upload_key` identifies `_files`, which Streamlit does not hash, because of its underscore."""
    return run_long_job(call_with_control_names, partial(survey_files, _files, **layout))


def _select_layout(files: list[NamedFile], upload_key: str) -> tuple[dict[str, Any], FileSurvey]:
    """Show how the files were read, and return the chosen `sheet` and `header_row`, with the survey under them."""
    sheet_key, header_key, names_key = (f"{name} {upload_key}" for name in ("sheet", "header row", "sheet names"))
    layout = {"sheet": st.session_state.get(sheet_key) or "", "header_row": st.session_state.get(header_key)}
    survey = None
    notes_container, expander = st.container(), st.expander("The first rows, the sheet and the header row")
    try:
        survey = _survey_uploads(upload_key, layout, files)
    finally:  # The controls are drawn after an error too, since they may correct it.
        sheet_names = st.session_state.setdefault(names_key, survey.sheet_names if survey else [])
        with expander.container(horizontal=True):
            label, placeholder = get_control_label("sheet"), "Automatic"
            st.selectbox(
                label, sheet_names, None, key=sheet_key, placeholder=placeholder, accept_new_options=True, width=300
            )
            label = get_control_label("header_row")
            st.number_input(label, 1, value=None, key=header_key, placeholder=placeholder, width=200)
    expander.dataframe(survey.first_rows)
    with notes_container:
        _render_skipped_files(survey.skipped_files)
        for note in survey.notes:
            st.caption(escape_markdown(note))
    return layout, survey


def _render_skipped_files(reasons_by_file: Mapping[str, str]) -> None:
    if not reasons_by_file:
        return
    lines = [f"- {escape_markdown(name)}: {escape_markdown(reason)}" for name, reason in reasons_by_file.items()]
    with st.container(height=260 if len(lines) > MAX_LISTED_FILE_COUNT else "content", border=False):
        st.warning("\n".join([f"Skipped {format_count(len(lines), 'file')}:", *lines]), icon=":material/warning:")


def _render_import_form(files: list[NamedFile], mapping: ColumnMapping, upload_key: str, survey: FileSurvey) -> None:
    encoding_container, preview_container = st.container(), st.container()
    encoding = ""
    if st.session_state.get("archive without encoding") == upload_key:
        with encoding_container:
            st.warning("Some of these files are not Unicode (UTF-8). Choose their encoding, and check the preview.")
            encoding = select_encoding(f"archive encoding {upload_key}") or ""
        if not encoding:
            return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        study_name = st.text_input("Study", help="A new name, or that of a study that was imported", width=300).strip()
        is_pressed = st.button("Import", type="primary")
    if is_pressed and not study_name:
        render_error("Give the study a name.")
    import_job: SingleJob[ImportReport] = st.session_state.setdefault("import job", SingleJob())
    job_key = compute_digest(upload_key, mapping.model_dump(), study_name, encoding)
    run_import = partial(import_files, files, study_name or None, mapping, encoding=encoding)
    import_job.discard_if(lambda: study_name not in list_study_names())
    if is_pressed and study_name:
        import_job.start_once(job_key, call_with_control_names, partial(run_import, store=True))
    try:
        with st.spinner("Importing…" if is_pressed else "Checking…"):
            stored_report = import_job.get_result(job_key)
            report = stored_report or run_long_job(call_with_control_names, partial(run_import, store=False))
    except UserError as error:
        if isinstance(error, EncodingError) and not encoding:
            st.session_state["archive without encoding"] = upload_key
            st.rerun()
        with preview_container:
            render_error(error)
        return
    with preview_container:
        _render_report(report, survey)
    if stored_report:
        st.success(escape_markdown(f"Imported into {study_name}: {report.format_summary()}."))
        _render_next_links(study_name)


def _render_next_links(study_name: str) -> None:
    study = get_study(study_name).study
    st.session_state["study"] = study.name
    task = study.task[0]
    render_page_link("compare", "See the results")
    if task.is_replayable:
        render_page_link("models", "Have a model replay it")


def _render_report(report: ImportReport, survey: FileSurvey) -> None:
    """Omit the notes and skipped files of `survey`, which the page shows already."""
    counts_by_label = {
        "Rows read": report.read,
        "Left out": report.skipped_counts.total(),
        "Participants": report.participant_count,
        "Responses": report.responses,
        "Correct": report.correct,
    }
    with st.container(horizontal=True, gap="large"):
        for label, count in counts_by_label.items():
            if count is not None:
                st.metric(label, f"{count:,}", width="content")
    _render_counts(report.skipped_counts, ["Left out because", "Rows"])
    _render_counts(report.model_responses, ["Model", "Responses"])
    _render_skipped_files(
        {name: text for name, text in report.skipped_files.items() if name not in survey.skipped_files}
    )
    for name in ("where", "study_rows"):
        if name in report.guessed_columns:
            st.caption(escape_markdown(f"Guessed for “{get_control_label(name)}”: {report.guessed_columns[name]}."))
    for note in report.notes:
        if note not in survey.notes:
            st.caption(escape_markdown(note))
    st.dataframe(report.preview.rename(columns=get_control_label), hide_index=True, height=260, placeholder="")


def _render_counts(counts: Mapping[str, int], headers: list[str]) -> None:
    if counts:
        rows = [(escape_markdown(name), f"{count:,}") for name, count in counts.items()]
        st.table(pd.DataFrame(rows, columns=headers), hide_index=True, width="content")

"""What `forgetlab demo` adds to the Compare page: a first study to show, its introduction, and its failures."""

import streamlit as st

from forgetlab.core.config import load_config
from forgetlab.datasets.catalog import get_dataset
from forgetlab.services.demo import DEMO_DATASET, DEMO_MODEL, DEMO_STUDY, find_model_load_error, list_demo_model_runs
from forgetlab.services.studies import list_study_names
from forgetlab.web.components import address
from forgetlab.web.components.analysis_controls import render_unfinished_runs
from forgetlab.web.components.live import render_live
from forgetlab.web.components.progress import render_model_progress
from forgetlab.web.components.widgets import escape_markdown, render_page_link
from forgetlab.web.demo_loader import MODEL_FAILURE_ADVICE, DatasetState, DemoStatus, get_demo_status


def select_demo_study() -> None:
    """Choose the study for a tab that has none. While the data set loads, show its progress and stop the page."""
    status = get_demo_status()
    if status is None or address.get_choice("study"):
        return
    if status.dataset_state is DatasetState.LOADING:
        st.title("Do models forget like people?", anchor=False)
        st.markdown(f"{_describe_people()} A small language model will take the very same trials on this machine.")
        render_live(lambda: _render_loading_progress(status))
        _render_links(status, None)
        st.stop()
    if study_names := _list_existing_studies(status):
        address.set_choice("study", study_names[0])


def render_demo_introduction(study_name: str) -> None:
    """Render only the progress of the study's runs, unless it belongs to a running demo."""
    status = get_demo_status()
    if status is None or study_name not in status.list_study_names():
        render_unfinished_runs(study_name)
        return
    if study_name == DEMO_DATASET:
        st.markdown(f"{_describe_people()} A small language model and a baseline take the same trials.")
    _render_links(status, study_name)
    render_live(lambda: _render_status(status, study_name))


def _list_existing_studies(status: DemoStatus) -> list[str]:
    existing_names = list_study_names()
    return [name for name in status.list_study_names() if name in existing_names]


def _describe_people() -> str:
    dataset = get_dataset(DEMO_DATASET)
    return f"{dataset.participant_count} real people learned word pairs in [Hopper's experiment]({dataset.url})."


def _render_loading_progress(status: DemoStatus) -> None:
    if status.dataset_state is not DatasetState.LOADING:
        st.rerun()
    progress = status.dataset_job.progress
    st.progress(
        progress.completed / progress.total if progress.total else 0.0,
        f"Loading their answers, which will appear here. {escape_markdown(progress.activity)}.",
    )


def _render_status(status: DemoStatus, study_name: str) -> None:
    """The model's loading error advises checking its name, which the visitor did not choose, so it is replaced."""
    has_load_error = bool(find_model_load_error(list_demo_model_runs(status.list_study_names())))
    render_model_progress(study_name, unfinished_only=True, hidden_models=[DEMO_MODEL] if has_load_error else [])
    if has_load_error:
        st.warning(f"SmolLM2 could not be loaded. {MODEL_FAILURE_ADVICE}", icon=":material/cloud_off:")
    if status.failure:
        st.warning(escape_markdown(status.failure), icon=":material/cloud_off:")


def _render_study_button(label: str, study_name: str) -> None:
    """A link to the current page would look selected."""
    st.button(label, icon=":material/show_chart:", on_click=address.set_choice, args=("study", study_name))


def _render_links(status: DemoStatus, shown_study: str | None) -> None:
    study_names = _list_existing_studies(status)
    with st.container(horizontal=True, vertical_alignment="center"):
        if DEMO_STUDY in study_names and shown_study != DEMO_STUDY:
            link = load_config().build_participant_link(DEMO_STUDY)
            st.link_button("Test your own memory (5 minutes)", link, type="primary", icon=":material/open_in_new:")
            _render_study_button("Your curve beside the model's", DEMO_STUDY)
        if DEMO_DATASET in study_names and shown_study != DEMO_DATASET:
            _render_study_button("Real people beside the model", DEMO_DATASET)
        render_page_link("benchmark", "Benchmark: which models forget like people?")

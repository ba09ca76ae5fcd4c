"""The selection of a study and a task in the sidebar."""

from collections.abc import Sequence

import streamlit as st

from forgetlab.core.hashing import compute_digest
from forgetlab.services.studies import StoredStudy, get_study, list_study_names
from forgetlab.tasks.base import Task
from forgetlab.web.components import address
from forgetlab.web.components.widgets import escape_markdown, render_error, render_page_link
from forgetlab.web.process_pool import run_job


def select_study(title: str) -> StoredStudy | None:
    """Render the heading and the selectbox, and load the study that the URL names from the page's snapshot."""
    study_names = run_job(list_study_names)
    if not study_names:
        st.title(title)
        return None
    requested_name = address.get_choice("study") or study_names[0]
    study_name = {name.lower(): name for name in study_names}.get(requested_name.lower())
    address.select_choice(st.sidebar, "Study", study_names, study_name, parameter="study")
    if study_name is None:
        st.title(title)
        render_error(f"There is no study {requested_name!r}; choose one in the sidebar.")
        st.stop()
    st.set_page_config(page_title=f"{title}: {study_name}")
    st.title(f"{title}: {escape_markdown(study_name)}", anchor=False)
    return run_job(get_study, study_name)


def require_study(title: str) -> StoredStudy:
    """Like `select_study`, but stop the page if the store has no study."""
    stored = select_study(title)
    if stored is None:
        st.info("There is no study yet.")
        render_page_link("datasets", "Load real people's trials on the Datasets page")
        render_page_link("studies", "Make your own on the Studies page")
        st.stop()
    return stored


def select_task(tasks: Sequence[Task], default: Task | None = None) -> Task:
    """Render the selectbox if there are several `tasks`. Pages that offer the same tasks share the selection."""
    if len(tasks) == 1:
        return tasks[0]
    tasks_by_label = {task.label: task for task in tasks}
    labels = list(tasks_by_label)
    session_key = f"task {compute_digest(labels)}"
    task = tasks_by_label.get(address.get_choice("task", session_key) or "", default or tasks[0])
    address.select_choice(st.sidebar, "Task", labels, task.label, parameter="task", session_key=session_key)
    return task

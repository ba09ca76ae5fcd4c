"""Public data sets of human trials, each of which loads as a study."""

from itertools import groupby

import streamlit as st

from forgetlab.datasets.catalog import DATASETS, Dataset
from forgetlab.services.datasets import list_loaded_datasets
from forgetlab.web.components.dataset_loading import render_dataset_loading, start_dataset_loading
from forgetlab.web.components.widgets import escape_markdown, render_page_link


def _render_dataset(dataset: Dataset, *, is_loaded: bool, is_busy: bool) -> None:
    description_column, action_column = st.columns([4, 1], vertical_alignment="center")
    description_column.markdown(
        f"**{dataset.title}** · `{dataset.name}` · {dataset.participant_count} people  \n{dataset.description}"
    )
    with action_column:
        if is_loaded:
            render_page_link("compare", "See the results", study=dataset.name)
            render_page_link("models", "Add a model", study=dataset.name)
        else:
            st.button(
                "Load", f"load {dataset.name}", on_click=start_dataset_loading, args=([dataset.name],), disabled=is_busy
            )


def render_page() -> None:
    st.title("Datasets")
    st.caption(
        "Published trials of real people. Each loads as a study, which any model can replay. Its files are downloaded "
        "from GitHub once and verified. If you publish results from one, cite its source."
    )
    is_busy = render_dataset_loading()
    loaded_names = list_loaded_datasets()
    missing_names = [name for name in DATASETS if name not in loaded_names]
    if missing_names and not is_busy:
        label = f"Load the other {len(missing_names)}" if loaded_names else f"Load all {len(missing_names)}"
        st.button(label, type="primary", on_click=start_dataset_loading, args=(missing_names,))
    for source, datasets in groupby(DATASETS.values(), lambda dataset: dataset.source):
        with st.container(border=True):
            for dataset in datasets:
                _render_dataset(dataset, is_loaded=dataset.name in loaded_names, is_busy=is_busy)
            st.caption(
                f"Source: {escape_markdown(source.citation)} Licence: {source.licence}. "
                f"Files: [{escape_markdown(source.repository)} at {source.commit[:7]}]({source.url})."
            )

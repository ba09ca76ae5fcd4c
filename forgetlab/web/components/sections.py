"""Report sections on a page, each chart with its download buttons."""

import re
from collections.abc import Iterable

import pandas as pd
import streamlit as st

from forgetlab.charts.export import CHART_FORMATS, ChartSpec, serialize_chart
from forgetlab.reports.sections import ReportSection, format_table
from forgetlab.web.components.widgets import escape_markdown
from forgetlab.web.downloads import render_download_button

MAX_STATIC_TABLE_ROWS = 30


def render_chart(spec: ChartSpec, title: str) -> None:
    st.vega_lite_chart(spec, width="stretch")
    render_chart_downloads(spec, title)


def render_chart_downloads(spec: ChartSpec, title: str) -> None:
    file_stem = "-".join(re.findall(r"\w+", title.lower()))
    with st.container(horizontal=True, horizontal_alignment="right"):
        for suffix, label in CHART_FORMATS.items():
            render_download_button(label, file_stem + suffix, serialize_chart, spec, suffix, button_type="tertiary")


def render_sections(sections: Iterable[ReportSection]) -> None:
    for section in sections:
        if section.title:
            st.subheader(escape_markdown(section.title), anchor=False)
        if section.findings:
            st.info("  \n".join(map(escape_markdown, section.findings)))
        if section.chart:
            render_chart(section.chart, section.title)
        if section.table is not None:
            _render_table(format_table(section))
        if section.note:
            st.caption(escape_markdown(section.note))


def _render_table(table: pd.DataFrame) -> None:
    if len(table) > MAX_STATIC_TABLE_ROWS:
        st.dataframe(table, hide_index=True)
    else:
        st.table(table.map(escape_markdown).rename(columns=escape_markdown), hide_index=True)

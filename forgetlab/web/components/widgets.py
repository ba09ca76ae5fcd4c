"""Basic elements: escaped text, errors, links between pages, and confirmations."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import streamlit as st

from forgetlab.core.errors import UserError
from forgetlab.core.hashing import compute_digest

FREEZE_WARNING = (
    "Once a model has taken a script, the tasks, word lists and seed of {study} are frozen for good. "
    "To keep them editable until the first participant begins, set the model's scripts to 0."
)
CHART_STYLE = """<style>
@media screen and (max-width: 1200px) {
    div:has(> [data-testid=stVegaLiteChart]) {overflow: auto; container: chart / inline-size}
    div:has(> [data-testid=stVegaLiteChart]) [data-testid=stElementToolbar] {top: 0 !important}
    [data-testid=stVegaLiteChart] {min-width: 720px}
}
@container chart (width < 720px) {
    div:has(> [data-testid=stVegaLiteChart])::before {
        content: "Scroll sideways for the whole chart";
        display: block; position: sticky; left: 0; padding-bottom: 0.5rem; font-size: 0.875rem; opacity: 0.6;
    }
}
</style>"""
"""In a narrow viewport a chart scrolls, because Vega would clip its legend and shrink its plot area to zero width.

The toolbar moves inside the scroll container, which would clip it. The hint is for browsers that hide scrollbars.
"""


def escape_markdown(text: object) -> str:
    """Escape every ASCII punctuation character, so that Markdown shows user input verbatim."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", str(text))


def render_error(message: object) -> None:
    st.error(escape_markdown(message), icon=":material/error:")


@contextmanager
def show_user_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        render_error(error)


def render_page_link(page_name: str, label: str, **query: str) -> None:
    if pages := st.session_state.get("pages"):
        if study_name := st.session_state.get("study"):
            query = {"study": study_name} | query
        st.page_link(pages[page_name], label=label, query_params=query)


def render_add_model_link() -> None:
    render_page_link("models", "No model takes this study yet: add one on the Models page")


def confirm_action(
    label: str, key: str, consequences: Sequence[str], confirmation: str, *, disabled: bool = False
) -> bool:
    """Render a button, and return whether to act. With `consequences`, show them first and ask for `confirmation`.

    `key` must identify the action's target and input, so that a confirmation never applies to another action.
    """
    # The button's key omits `consequences`, or a click that also commits an edited field would be dropped.
    is_pressed = st.button(label, f"request {compute_digest(key)}", type="primary", disabled=disabled)
    key = compute_digest(key, list(consequences))
    if not consequences:
        return is_pressed
    if is_pressed:
        st.session_state["pending action"] = key
    if st.session_state.get("pending action") != key:
        return False
    st.warning("  \n".join(map(escape_markdown, consequences)), icon=":material/warning:")
    with st.container(horizontal=True):
        is_confirmed = st.button(confirmation, f"confirm {key}", type="primary")
        st.button("Cancel", f"cancel {key}", on_click=st.session_state.pop, args=("pending action", None))
    if is_confirmed:
        del st.session_state["pending action"]
    return is_confirmed

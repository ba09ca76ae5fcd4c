"""The researcher's pages, rendered by Streamlit's AppTest."""

from streamlit.testing.v1 import AppTest


def open_page(page_name, **query):
    script = f"from forgetlab.pages.{page_name} import render_page\nrender_page()"
    page = AppTest.from_string(script, default_timeout=60)
    page.query_params.update(query)
    page.run()
    assert not page.exception
    return page


def click_button(page, label):
    next(button for button in page.button if button.label == label).click().run()
    assert not page.exception


def find_widget(widgets, label_prefix):
    return next(widget for widget in widgets if widget.label.startswith(label_prefix))

import gc
import os
import shutil
import uuid
from pathlib import Path

import hypothesis
import psycopg
import pytest
import sqlalchemy as sa
from playwright.sync_api import sync_playwright

from forgetlab import load_model
from tests.support.caching import cache_component_scan, cache_sqlite_schema
from tests.support.factories import SMALL_MODEL
from tests.support.server import AppServer
from tests.support.store_access import reset_store_caches

CHROMIUM_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
"""The headless shell comes first: it has no toolbar to render, so a new context takes a quarter of the CPU time."""

# With the default of 2,000, importing torch and the test modules triggers many full collections.
gc.set_threshold(100_000)
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and "GPU" not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def cached_setup():
    """Do once what would otherwise be repeated by every store and every AppTest."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        cache_component_scan(monkeypatch)
        cache_sqlite_schema(monkeypatch)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a store of its own."""
    for name in [name for name in os.environ if name.startswith("FORGETLAB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FORGETLAB_HOME", str(tmp_path / "home"))
    reset_store_caches()
    yield tmp_path / "home"
    reset_store_caches()


@pytest.fixture
def postgres_url():
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("needs Postgres: set TEST_POSTGRES_URL to a server on which databases may be created")
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def both_stores(request, home, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("FORGETLAB_DATABASE_URL", request.getfixturevalue("postgres_url"))


@pytest.fixture(scope="session")
def shared():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def smol():
    return load_model(SMALL_MODEL)


@pytest.fixture(scope="session")
def chromium_path():
    if not (path := next(filter(None, map(shutil.which, CHROMIUM_PROGRAMS)), None)):
        pytest.skip("needs Chromium on the PATH")
    return path


@pytest.fixture(scope="session")
def chromium(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def browse(chromium):
    """Opens a page in a browser of its own. An error in any page's JavaScript fails the test."""
    contexts, errors = [], []

    def open_page(url, **options):
        contexts.append(context := chromium.new_context(**options))
        context.on("weberror", lambda error: errors.append(error.error))
        context.set_default_timeout(30_000)
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def server(tmp_path):
    with AppServer(tmp_path / "server.log") as running:
        yield running

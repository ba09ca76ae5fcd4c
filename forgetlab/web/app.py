"""One process and one port for the researcher's pages and the participants' routes."""

import gc
import logging
import socket
import sys
import tomllib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlsplit
lazy import resource

import streamlit as st
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route

from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError
from forgetlab.core.mappings import flatten_mapping
from forgetlab.services.storage import open_store
from forgetlab.services.studies import get_study, list_study_names
from forgetlab.services.worker import supervise_worker
from forgetlab.web.auth import SignInMiddleware
from forgetlab.web.components import address
from forgetlab.web.components.widgets import CHART_STYLE, show_user_errors
from forgetlab.web.demo_loader import start_demo
from forgetlab.web.downloads import get_base_path, send_download
from forgetlab.web.participant.routes import create_participant_routes
from forgetlab.web.process_pool import start_process_pool
from forgetlab.web.public_charts import create_public_chart_routes

MENU = frozendict(
    {
        "Models against people": frozendict(
            benchmark="leaderboard", datasets="database", models="memory", compare="show_chart", likeness="balance"
        ),
        "Memories": frozendict(contrasts="compare_arrows", tune="tune"),
        "Your own people": frozendict(studies="science", participants="group", imports="upload_file", plan="rule"),
        "Other experiments": frozendict(reasoning="psychology", networks="hub"),
    }
)
PAGES = frozendict({**icons for icons in MENU.values()})
"""Each page's icon, by the page's module name, which is also its URL path."""
ROOT_PAGE = "benchmark"
COMPARE_VIEW_PATHS = ("fits", "drift")
"""Each of these URL paths redirects to Compare's view of the same name."""
DEMO_PAGE = "compare"
MAX_PRINTED_STUDIES = 5


def _switch_to_root_page() -> None:
    st.switch_page(st.session_state["pages"][ROOT_PAGE])


def render_app() -> None:
    st.set_page_config(page_icon="🧠", layout="wide")  # A Material icon here would be fetched from Google.
    pages = {
        name: st.Page(
            import_module(f"forgetlab.pages.{name}").render_page,
            title=name.capitalize(),
            icon=f":material/{icon}:",
            url_path=name,
        )
        for name, icon in PAGES.items()
    }
    st.session_state["pages"] = pages
    menu = {section: [pages[name] for name in names] for section, names in MENU.items()}
    # Streamlit serves its default page at the root only, and for unknown paths. No menu entry may lose its own path.
    fallback_page = st.Page(_switch_to_root_page, title="forgetlab", default=True, visibility="hidden")
    menu[next(iter(menu))].append(fallback_page)
    address.keep_study_in_menu_links()
    st.html(CHART_STYLE)
    try:
        with show_user_errors():
            st.navigation(menu, expanded=True).run()
    except Exception:
        logging.exception("A page failed.")
        st.error("This page failed because of a bug in forgetlab. The terminal in which the app runs has the details.")


def _get_server_url() -> str:
    host = st.get_option("server.address")
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{st.get_option('server.port')}{get_base_path()}"


def _print_links(page: str) -> None:
    config = load_config()
    print(
        "\nforgetlab is running. Open this link, and keep it to yourself:\n\n  "
        f"{config.get_base_url()}/{page}?token={quote(config.get_sign_in_token())}\n"
    )
    for name in list_study_names()[:MAX_PRINTED_STUDIES]:
        stored = get_study(name)
        if stored.status != "closed":
            print(f"Participant link of {name}: {stored.study.build_link()}")
    print("Stop with Ctrl+C.", flush=True)


def raise_open_file_limit() -> None:
    """Raise RLIMIT_NOFILE. Each participant holds sockets open, and the default is 1,024, or 256 on macOS."""
    if sys.platform != "win32":
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        for requested_limit in (65_536, 10_240, hard_limit):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, requested_limit), hard_limit))
                break


@asynccontextmanager
async def _manage_lifespan(_: object, *, is_demo: bool) -> AsyncIterator[None]:
    raise_open_file_limit()
    open_store()
    # A commit releases the GIL many times, and by default would wait 5 ms for a busy page each time.
    sys.setswitchinterval(0.001)
    with start_process_pool(), start_demo() if is_demo else nullcontext():
        async with supervise_worker():
            gc.freeze()  # Otherwise each full collection traverses every module, which blocks participants' requests.
            load_config().get_home_path("address").write_text(_get_server_url())
            _print_links(DEMO_PAGE if is_demo else "")
            yield


async def _redirect_from_root(request: Request) -> RedirectResponse:
    """A root URL with the parameter `study` is a bookmark of the Studies page."""
    page_name = "studies" if "study" in request.query_params else ROOT_PAGE
    return RedirectResponse(f"./{page_name}?{request.url.query}".rstrip("?"))


async def _redirect_to_view(view_name: str, request: Request) -> RedirectResponse:
    return RedirectResponse(f"./compare?{request.url.include_query_params(view=view_name).query}")


def build_app_arguments(base_path: str | None = None, *, is_demo: bool = False) -> dict[str, Any]:
    """Return the arguments of st.App. Custom routes ignore Streamlit's base path, so they are mounted under it."""
    if base_path is None:
        base_path = get_base_path()
    return {
        "routes": [
            Mount(f"{base_path}/take", routes=[*create_participant_routes(), *create_public_chart_routes()]),
            Route(f"{base_path}/download/{{key}}", send_download),
            Route(f"{base_path}/", _redirect_from_root),
            *(Route(f"{base_path}/{name}", partial(_redirect_to_view, name)) for name in COMPARE_VIEW_PATHS),
        ],
        "middleware": [Middleware(SignInMiddleware, base_path)],
        "lifespan": partial(_manage_lifespan, is_demo=is_demo),
    }


def _check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise UserError(
            f"Cannot listen on {host}, port {port}: {reason}; choose another with --port or --host."
        ) from None


def serve_app(host: str, port: int, *, is_demo: bool = False) -> None:
    _check_address(host, port)
    open_store()
    default_options = tomllib.loads(files("forgetlab.streamlit_config").joinpath("config.toml").read_text())
    public_url = urlsplit(load_config().public_url)
    options = flatten_mapping(default_options) | {
        "server.address": host,
        "server.port": port,
        "server.baseUrlPath": public_url.path,
        "runner.postScriptGC": False,  # A full collection after each page would block participants' requests.
    }
    if public_url.netloc:
        options["server.corsAllowedOrigins"] = [f"{public_url.scheme}://{public_url.netloc}"]
    st.App(render_app, **build_app_arguments(public_url.path, is_demo=is_demo)).run(config=options)

"""Downloads that are generated on request. A rerun of the page would delete Streamlit's own before they are sent."""

import asyncio
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal
from urllib.parse import quote

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from forgetlab.core.errors import UserError
from forgetlab.core.hashing import compute_digest
from forgetlab.web.process_pool import call_with_results, submit_download_job

MAX_REGISTERED_DOWNLOADS = 2000


@dataclass(frozen=True)
class _Download:
    file_name: str
    serialize: Callable[[], bytes | str]


_downloads: dict[str, _Download] = {}
"""By the key in their URL, the least recently rendered first."""
_downloads_lock = threading.Lock()


def get_base_path() -> str:
    return f"/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")


def render_download_button(
    label: str,
    file_name: str,
    serialize: Callable[..., bytes | str],
    *args: object,
    button_type: Literal["secondary", "tertiary"] = "secondary",
) -> None:
    """Link to `serialize(*args)`, which runs in the downloads' process on one snapshot.

    The link's key includes the query parameters, so it stays bound to the study and task that were rendered.
    """
    session_secret = st.session_state.setdefault("downloads", secrets.token_hex())
    key = compute_digest(session_secret, st.query_params.to_dict(), file_name)
    with _downloads_lock:
        _downloads.pop(key, None)
        _downloads[key] = _Download(file_name, partial(serialize, *args))
        if len(_downloads) > MAX_REGISTERED_DOWNLOADS:
            del _downloads[next(iter(_downloads))]
    st.link_button(label, f"{get_base_path()}/download/{key}", type=button_type, icon=":material/download:")


def render_report_download_button(
    label: str, file_name: str, serialize: Callable[..., bytes | str], study_name: str, *args: object
) -> None:
    """Link to `serialize(results, *args)`, with the study's results at the time of the request."""
    render_download_button(label, file_name, call_with_results, serialize, study_name, *args)


async def send_download(request: Request) -> Response:
    download = _downloads.get(request.path_params["key"])
    if download is None:
        return PlainTextResponse("This link has expired; reload the page that it came from.", 404)
    try:
        content = await asyncio.wrap_future(submit_download_job(download.serialize))
    except UserError as error:
        return PlainTextResponse(str(error), 422)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(download.file_name)}",
        "Cache-Control": "no-store",
    }
    return Response(content, headers=headers, media_type="application/octet-stream")

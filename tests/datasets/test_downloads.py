"""Downloads, from a loopback server that stands in for GitHub."""

import errno
import io
import os
import random
import re
import tarfile
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.datasets import github
from forgetlab.datasets.catalog import DATASETS
from forgetlab.datasets.files import fetch_dataset_files
from forgetlab.services.datasets import load_dataset_study
from tests.support.server import find_free_port

N_BACK = DATASETS["wang-n-back"]
WANG_ARCHIVE_PATH = "/nickatomlin/simulating-memory/archive/230a1898ecae75656cc3f365d95efc57de6667a5.tar.gz"
PADDING_BYTES = 2_000_000


class GitHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if "/archive/" in self.path:
            server.paths.append(self.path)
            self.send_response(302)
            self.send_header("Location", "/codeload")
            self.end_headers()
            return
        if self.path != "/codeload":
            server.paths.append(self.path)
        if server.is_silent:
            server.is_stopping.wait()
            return
        self.send_response(server.status)
        for name, value in server.reply_headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def remote(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHubHandler) as server:
        server.paths, server.status, server.reply_headers, server.body = [], 200, {}, b""
        server.is_silent, server.is_stopping = False, threading.Event()
        for name in ("ARCHIVE_URL", "FILE_URL"):
            url = re.sub("^https://[^/]+", f"http://127.0.0.1:{server.server_port}", getattr(github, name))
            monkeypatch.setattr(github, name, url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.is_stopping.set()
        server.shutdown()


def build_archive(contents):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1, format=tarfile.PAX_FORMAT) as archive:
        for path, content in contents.items():
            member = tarfile.TarInfo(f"renamed-230a189/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture(scope="module")
def wang_files(shared):
    checkout = shared / "public" / "wang"
    return {path.relative_to(checkout).as_posix(): path.read_bytes() for path in sorted(checkout.rglob("*.json"))}


@pytest.fixture(scope="module")
def wang_archive(wang_files):
    return build_archive(wang_files)


def list_cached_files(home):
    return sorted(path.name for path in (home / "datasets").rglob("*") if path.is_file())


def test_one_request_serves_every_data_set_of_a_repository(remote, home, wang_files):
    padding = random.Random(0).randbytes(PADDING_BYTES)
    remote.body = build_archive({"README.md": b"Unused"} | wang_files | {"runs/prompting/outputs.bin": padding})
    updates = []
    load_dataset_study("wang-n-back", updates.append)
    assert len(forgetlab.open_study("wang-n-back").load_responses()) == 100 * 42
    received_mb = [float(size) for update in updates for size in re.findall(r"([\d.]+) MB", update.activity)]
    assert 0 < received_mb[0] < received_mb[-1] < PADDING_BYTES / 1e6  # The padding was not downloaded.
    wang_names = [name for name in DATASETS if name.startswith("wang")]
    assert {**fetch_dataset_files(DATASETS[name], int) for name in wang_names} == wang_files
    assert remote.paths == [WANG_ARCHIVE_PATH]
    assert list_cached_files(home) == sorted(f"{name}.zip" for name in wang_names)

    cache_path = home / "datasets" / "wang" / "wang-n-back.zip"
    cache_path.write_bytes(cache_path.read_bytes()[:1000])
    assert len(fetch_dataset_files(N_BACK, int)) == 100
    assert len(remote.paths) == 2


@pytest.mark.parametrize(
    ("status", "headers", "transform", "expected_message"),
    [
        (404, {}, bytes, "HTTP 404, so the repository or its commit may have been removed"),
        (429, {"Retry-After": "120"}, bytes, "HTTP 429.*Try again in 120 s"),
        (503, {}, bytes, "HTTP 503. Try again later"),
        (200, {"Content-Length": "900000"}, lambda body: body[:50_000], "the reply was cut off"),
        (200, {}, lambda body: body[:50_000], "cut off or corrupt"),
        (200, {}, lambda body: body[:1000] + bytes(64) + body[1064:], "cut off or corrupt"),
        (200, {}, lambda _: b"<html>Sign in to this network</html>", "cut off or corrupt"),
        (200, {}, lambda _: b"", "cut off or corrupt"),
    ],
    ids=["missing", "limited", "down", "cut off", "cut off without length", "corrupt", "portal", "empty"],
)
def test_failed_download_stores_nothing(remote, home, wang_archive, status, headers, transform, expected_message):
    remote.status, remote.reply_headers, remote.body = status, headers, transform(wang_archive)
    with pytest.raises(UserError, match=f"{expected_message}.*DIRECTORY/public/wang, and set FORGETLAB_DATASETS"):
        load_dataset_study("wang-n-back")
    assert forgetlab.list_studies() == list_cached_files(home) == []


def test_valid_archive_with_one_changed_answer_is_refused(remote, home, wang_files):
    contents = {path: content for path, content in wang_files.items() if "nback" in path}
    path = next(iter(contents))
    contents[path] = contents[path].replace(b'"response":"target"', b'"response":"nontarget"', 1)
    remote.body = build_archive(contents)
    with pytest.raises(UserError, match="differ from the pinned commit's"):
        load_dataset_study("wang-n-back")
    assert forgetlab.list_studies() == list_cached_files(home) == []


@pytest.mark.parametrize(
    ("limit", "value", "expected_message"),
    [
        ("MAX_ARCHIVE_BYTES", 10_000, "exceeds the limit of 0.01 MB"),
        ("MAX_UNPACKED_BYTES", 100_000, "exceeds the limit of 0.0001 GB unpacked"),
        ("TOTAL_TIMEOUT_S", -1, "faster connection"),
        ("READ_TIMEOUT_S", 0.05, "sent nothing for 0.05 s"),
    ],
)
def test_download_stops_at_each_limit(remote, monkeypatch, wang_archive, limit, value, expected_message):
    remote.body, remote.is_silent = wang_archive, limit == "READ_TIMEOUT_S"
    monkeypatch.setattr(github, limit, value)
    with pytest.raises(UserError, match=expected_message):
        fetch_dataset_files(N_BACK, int)


def test_unreachable_server_is_named(remote, monkeypatch):
    monkeypatch.setattr(github, "ARCHIVE_URL", f"http://127.0.0.1:{find_free_port()}/")
    with pytest.raises(UserError, match=r"127\.0\.0\.1 is unreachable .*Check the network"):
        load_dataset_study("hopper-cued-recall")


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), UserError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_interrupted_cache_write_leaves_no_file(remote, home, monkeypatch, wang_archive, error, expected_type):
    def raise_error(*_):
        raise error

    remote.body = wang_archive
    monkeypatch.setattr(zipfile.ZipFile, "writestr", raise_error)
    with pytest.raises(expected_type, match="Free some disk space" if expected_type is UserError else None):
        load_dataset_study("wang-n-back")
    assert forgetlab.list_studies() == list_cached_files(home) == []


def test_recruiter_ids_are_neither_verified_nor_stored(remote, home, shared):
    """The served file has other ids than the reference copy, in the reverse order, and other line endings."""
    dataset = DATASETS["foucault-position"]
    text = (shared / "public" / "foucault" / dataset.files.single_path).read_text()
    text = re.sub(r",p(\d\d),", lambda match: f",5f0recruiter{99 - int(match[1])},", text)
    remote.body = text.replace("\n", "\r\n").encode()
    study = forgetlab.open_study(load_dataset_study(dataset.name))
    assert remote.paths == [f"/{dataset.repository}/{dataset.commit}/{dataset.files.single_path}"]
    assert study.load_participants(ids=True)["recruiter_id"].tolist()[:4] == [
        "2",
        "15",
        "1",
        "19",
    ]  # As from the reference copy.
    with zipfile.ZipFile(home / "datasets" / "foucault" / "foucault-position.zip") as cache:
        stored_contents = list(map(cache.read, cache.namelist()))
    stored_contents += [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert not any(b"5f0recruiter" in content for content in stored_contents)

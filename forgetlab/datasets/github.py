"""Downloading data sets from GitHub, in memory and with one request.

GitHub limits anonymous requests, and a data set has hundreds of files, so they come from the commit's archive. GitHub
guarantees the contents of that archive but not its compressed bytes, so the caller verifies the members.
"""

import io
import tarfile
import time
import zlib
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus

import httpx2

from forgetlab.core.errors import get_first_line
from forgetlab.datasets.catalog import DATASETS, Dataset
from forgetlab.datasets.contents import MAX_FILE_BYTES, FileContents, normalize_content

ARCHIVE_URL = "https://github.com/{repository}/archive/{commit}.tar.gz"
FILE_URL = "https://raw.githubusercontent.com/{repository}/{commit}/{path}"
CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 60
"""GitHub builds an archive on demand, which delays its first byte."""
TOTAL_TIMEOUT_S = 1800
MAX_ARCHIVE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 5_000_000_000
PROGRESS_INTERVAL_BYTES = 100_000

type DownloadCallback = Callable[[int], object]
"""Takes the number of bytes received so far. The total is unknown, since an archive is not read to its end."""


class DownloadError(Exception):
    """The message gives the cause, and what to do about it."""


class _ResponseReader(io.RawIOBase):
    """A response's body as a file, with a size limit and a deadline."""

    def __init__(self, response: httpx2.Response, max_bytes: int, on_download: DownloadCallback) -> None:
        self._chunks, self._pending = response.iter_bytes(), memoryview(b"")
        self._max_bytes, self._on_download = max_bytes, on_download
        self._received_count = self._reported_count = 0
        self._deadline = time.monotonic() + TOTAL_TIMEOUT_S

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        if not self._pending:
            self._pending = memoryview(self._receive_chunk())
        target = memoryview(buffer)
        byte_count = min(len(target), len(self._pending))
        target[:byte_count], self._pending = self._pending[:byte_count], self._pending[byte_count:]
        return byte_count

    def _receive_chunk(self) -> bytes:
        chunk = next(self._chunks, b"")
        self._received_count += len(chunk)
        if self._received_count > self._max_bytes:
            raise DownloadError(f"the reply exceeds the limit of {self._max_bytes / 1e6:g} MB. Check your proxy.")
        if time.monotonic() > self._deadline:
            raise DownloadError(f"it took over {TOTAL_TIMEOUT_S:,} s. Try again on a faster connection.")
        if self._received_count - self._reported_count >= PROGRESS_INTERVAL_BYTES:
            self._reported_count = self._received_count
            self._on_download(self._received_count)
        return chunk


def _describe_status(response: httpx2.Response) -> str:
    status = f"{response.url.host} answered HTTP {response.status_code}"
    match response.status_code:
        case HTTPStatus.NOT_FOUND:
            return f"{status}, so the repository or its commit may have been removed. Check for a newer forgetlab."
        case HTTPStatus.TOO_MANY_REQUESTS | HTTPStatus.FORBIDDEN:
            retry_after = response.headers.get("retry-after", "")
            delay = f"{retry_after} s" if retry_after.isdecimal() else "an hour"
            return f"{status}, as GitHub does when an address sends too many requests. Try again in {delay}."
        case _:
            return f"{status}. Try again later."


@contextmanager
def _open_url(url: str, max_bytes: int, on_download: DownloadCallback) -> Iterator[io.BufferedReader]:
    """Yield the response's body. Any network failure, also while the block reads it, raises DownloadError."""
    timeout = httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
    try:
        with httpx2.stream("GET", url, timeout=timeout, follow_redirects=True) as response:
            if response.status_code != HTTPStatus.OK:
                raise DownloadError(_describe_status(response))
            yield io.BufferedReader(_ResponseReader(response, max_bytes, on_download))
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise DownloadError(
            f"{httpx2.URL(url).host} is unreachable ({get_first_line(error)}). Check the network, and try again."
        ) from None
    except httpx2.TimeoutException:
        raise DownloadError(f"the server sent nothing for {READ_TIMEOUT_S:g} s. Try again.") from None
    except httpx2.HTTPError as error:
        raise DownloadError(f"the reply was cut off ({get_first_line(error)}). Try again.") from None


def _extract_members(body: io.BufferedReader, datasets: Sequence[Dataset]) -> dict[Dataset, FileContents]:
    """Read the archive only as far as the last file of `datasets`. No member is written to disk."""
    contents: dict[Dataset, dict[str, bytes]] = {dataset: {} for dataset in datasets}
    with tarfile.open(fileobj=body, mode="r|gz") as archive:
        for member in archive:
            if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                raise DownloadError(
                    f"the archive exceeds the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB unpacked. Check your proxy."
                )
            _, _, path = member.name.partition("/")  # The root directory changes if the repository is renamed.
            dataset = next((dataset for dataset in datasets if dataset.files.has_path(path)), None)
            if dataset and member.isfile() and (file := archive.extractfile(member)):
                contents[dataset][path] = normalize_content(dataset.files, file.read(MAX_FILE_BYTES))
                if all(len(contents[other]) >= other.files.count for other in datasets):
                    break
    return dict(contents)


def download_datasets(dataset: Dataset, on_download: DownloadCallback) -> dict[Dataset, FileContents]:
    """Return the normalized, unverified files of `dataset`, and of the other data sets in the same download."""
    source, files = dataset.source, dataset.files
    if path := files.single_path:
        url = FILE_URL.format(repository=source.repository, commit=source.commit, path=path)
        with _open_url(url, MAX_FILE_BYTES, on_download) as body:
            return {dataset: {path: normalize_content(files, body.read())}}
    url = ARCHIVE_URL.format(repository=source.repository, commit=source.commit)
    try:
        with _open_url(url, MAX_ARCHIVE_BYTES, on_download) as body:
            return _extract_members(body, [other for other in DATASETS.values() if other.source == source])
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise DownloadError(f"the archive is cut off or corrupt ({get_first_line(error)}). Try again.") from None

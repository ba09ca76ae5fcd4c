"""The contents of a data set's files: dropping the columns that must not be kept, and verifying the rest."""

import csv
import hashlib
import io
from collections.abc import Mapping, Sequence

from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import FileSet

MAX_FILE_BYTES = 20_000_000
KEPT_DECIMALS = 9
"""Rounding makes the digest independent of how a copy of the table prints its floats."""

type FileContents = Mapping[str, bytes]
"""By path in the repository."""


def _select_columns(content: bytes, columns: Sequence[str]) -> bytes:
    """Return no content if the table is malformed, since an error message might quote a dropped column."""
    try:
        rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
        lines = [",".join(str(round(float(row[name]), KEPT_DECIMALS)) for name in columns) for row in rows]
    except KeyError, TypeError, ValueError, csv.Error:
        return b""
    return "\n".join([",".join(columns), *lines, ""]).encode()


def normalize_content(files: FileSet, content: bytes) -> bytes:
    """Return `content` with only `files.columns`, and with LF line endings, which Git converts on Windows."""
    return _select_columns(content, files.columns) if files.columns else content.replace(b"\r\n", b"\n")


def compute_files_digest(contents: FileContents) -> str:
    """Return the digest of the paths and their normalized contents."""
    return compute_digest({path: hashlib.sha256(content).hexdigest() for path, content in contents.items()})


def describe_mismatch(files: FileSet, contents: FileContents) -> str:
    """Return how the normalized `contents` differ from `files`, or an empty string if they match."""
    if len(contents) != files.count:
        return f"{files.directory} has {len(contents):,} of the data set's files, but {files.count:,} are expected"
    if compute_files_digest(contents) != files.digest:
        return f"the contents of {files.directory} differ from the pinned commit's"
    return ""

"""The stored segments of a study, which each read brings up to date.

An attempt's rows are current while its version and the derivation key are unchanged. The segments are in the database,
so a snapshot sees none that is newer than its records, and an erasure deletes them in its own transaction.
"""

import hashlib
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forgetlab.core.errors import StoreUnavailableError
from forgetlab.core.hashing import compute_digest
from forgetlab.services.derivation.scoring import score_attempts
from forgetlab.services.derivation.segments import Segment, concatenate_segments, parse_table, serialize_table
from forgetlab.services.studies import StoredStudy
from forgetlab.services.study_data import read_collected_data
from forgetlab.store import segments as segment_store
from forgetlab.store.database import Connection, begin_write
from forgetlab.store.results import DataScope, read_attempt_versions
from forgetlab.store.studies import find_study
from forgetlab.study.spec import Study

BATCH_ATTEMPT_COUNT = 1000
"""How many attempts are scored together, which limits the memory that scoring needs."""
MIN_SEGMENT_ROW_COUNT = 20_000
"""Smaller segments are merged, so that there are few to read and little to rewrite for a new answer."""
LOCK_TIMEOUT_S = 0.2
"""A reader does not wait for a long write, such as an import, only to store what the next reader can derive again."""
IRRELEVANT_SETTINGS = frozenset({"model", "wording", "recruitment", "analysis"})
"""The settings of a study that no scored response depends on."""


def _compute_code_digest() -> str:
    """Cover the whole package, so that no change to a scoring rule can leave an earlier result in use."""
    digest = hashlib.sha256(f"{sys.version} {pd.__version__} {np.__version__}".encode())
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


_CODE_DIGEST = _compute_code_digest()  # At import, since an upgrade may replace the files of a running process.


def is_cacheable(study: Study) -> bool:
    """A plug-in's `compute_columns` gets the rows of all attempts at once, and may compare them."""
    return all(task.compute_columns.__module__.startswith("forgetlab.") for task in study.task)


def _compute_derivation_key(stored: StoredStudy) -> str:
    settings = stored.study.model_dump(mode="json", exclude=set(IRRELEVANT_SETTINGS))
    missing_plugins = [bool(task.missing_reason) for task in stored.study.task]
    return compute_digest(_CODE_DIGEST, settings, missing_plugins, stored.words)


def update_segments(connection: Connection, stored: StoredStudy) -> list[Segment]:
    """Return segments that have each attempt of the snapshot once. Score those that are new or changed, and store them.

    `connection` must be a read transaction, and the study must be cacheable.
    """
    key = _compute_derivation_key(stored)
    attempts = read_attempt_versions(connection, stored.id).sort_values(["script_id", "play_id"])
    attempt_index, versions = pd.Index(attempts["play_id"]), attempts["version"].to_numpy()
    is_cached = np.zeros(len(attempts), bool)
    current_segments: dict[int, Segment] = {}
    new_segments = []
    for row in segment_store.fetch_segments(connection, stored.id, key):
        segment = Segment(parse_table(row.attempts), parse_table(row.responses))
        indices = attempt_index.get_indexer(pd.Index(segment.attempts["play_id"].to_numpy()))
        if (indices < 0).any():  # Its design was replaced.
            continue
        is_current = versions[indices] == segment.attempts["version"].to_numpy()
        is_cached[indices[is_current]] = True
        if is_current.all():
            current_segments[row.id] = segment
        elif is_current.any():
            new_segments.append(segment.select_attempts(is_current))
    new_segments += _derive_segments(connection, stored, attempt_index[~is_cached].tolist())
    if new_segments:
        small_ids = [segment_id for segment_id, segment in current_segments.items() if _is_small(segment)]
        new_segments = _merge_small_segments([*map(current_segments.pop, small_ids), *new_segments])
        with suppress(StoreUnavailableError):  # The store may be locked, full or read-only, and is still readable.
            _save_segments(connection, stored, key, list(current_segments), new_segments)
    return [*current_segments.values(), *new_segments]


def _derive_segments(connection: Connection, stored: StoredStudy, attempt_ids: Sequence[int]) -> list[Segment]:
    """Score each batch in another thread while the next is read, since the database needs no GIL."""
    futures: list[Future[Segment]] = []
    with ThreadPoolExecutor(1, "scoring") as executor:
        for batch in batched(attempt_ids, BATCH_ATTEMPT_COUNT, strict=False):
            data = read_collected_data(connection, stored, DataScope(stored.id, attempt_ids=batch))
            wait(futures[-1:])  # So that at most two batches are in memory.
            futures.append(executor.submit(score_attempts, data))
            del data
    if len(futures) > 1:  # The allocator would otherwise retain the memory that the batches have freed.
        pa.default_memory_pool().release_unused()
    return [future.result() for future in futures]


def _is_small(segment: Segment) -> bool:
    return len(segment.rows) < MIN_SEGMENT_ROW_COUNT


def _merge_small_segments(segments: Sequence[Segment]) -> list[Segment]:
    merged_segments, pending_segments, pending_row_count = [], [], 0
    for segment in segments:
        if not _is_small(segment):
            merged_segments.append(segment)
            continue
        pending_segments.append(segment)
        pending_row_count += len(segment.rows)
        if pending_row_count >= MIN_SEGMENT_ROW_COUNT:
            merged_segments.append(concatenate_segments(pending_segments))
            pending_segments, pending_row_count = [], 0
    return [*merged_segments, concatenate_segments(pending_segments)] if pending_segments else merged_segments


def _save_segments(
    snapshot_connection: Connection,
    stored: StoredStudy,
    key: str,
    retained_ids: list[int],
    new_segments: Sequence[Segment],
) -> None:
    """Store nothing if another reader has stored segments since the snapshot, or if a participant was erased since."""
    study_id = stored.id
    expected_state = segment_store.fetch_cache_state(snapshot_connection, study_id)
    rows = []
    for segment in new_segments:
        id_range = pc.min_max(segment.attempts["participant"]).as_py()
        contents = serialize_table(segment.attempts), serialize_table(segment.rows)
        rows.append(segment_store.NewSegmentRow(study_id, key, id_range["min"], id_range["max"], *contents))
    with begin_write(lock_timeout_s=LOCK_TIMEOUT_S) as connection:
        find_study(connection, stored.study.name, lock=True)  # An erasure and a deletion take this lock too.
        if segment_store.fetch_cache_state(connection, study_id) == expected_state:
            segment_store.replace_segments(connection, study_id, retained_ids, rows)

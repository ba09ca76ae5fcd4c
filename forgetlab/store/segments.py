"""The table `response_segments`, whose rows can all be derived again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from forgetlab.store.database import Connection
from forgetlab.store.schema import changes, response_segments


class SegmentRow(NamedTuple):
    id: int
    attempts: bytes
    responses: bytes


class NewSegmentRow(NamedTuple):
    study_id: int
    derivation_key: str
    min_participant_id: int | None
    max_participant_id: int | None
    attempts: bytes
    responses: bytes


class CacheState(NamedTuple):
    segment_ids: Sequence[int]
    last_change_id: int | None
    """Each erasure adds a change to the audit log. None if the study was deleted."""


def fetch_segments(connection: Connection, study_id: int, derivation_key: str) -> Iterator[SegmentRow]:
    query = sa.select(*response_segments.c[SegmentRow._fields]).order_by(response_segments.c.id)
    return map(SegmentRow._make, connection.execute(query.filter_by(study_id=study_id, derivation_key=derivation_key)))


def fetch_cache_state(connection: Connection, study_id: int) -> CacheState:
    segment_ids = sa.select(response_segments.c.id).filter_by(study_id=study_id).order_by(response_segments.c.id)
    last_change_id = sa.select(sa.func.max(changes.c.id)).where(changes.c.study_id == study_id)
    return CacheState(connection.scalars(segment_ids).all(), connection.scalar(last_change_id))


def replace_segments(
    connection: Connection, study_id: int, retained_ids: Sequence[int], rows: Sequence[NewSegmentRow]
) -> None:
    """Delete the study's segments other than `retained_ids`, and insert `rows`."""
    is_replaced = (response_segments.c.study_id == study_id) & response_segments.c.id.not_in(retained_ids)
    connection.execute(response_segments.delete().where(is_replaced))
    connection.execute(response_segments.insert(), [row._asdict() for row in rows])


def delete_participant_segments(connection: Connection, study_id: int, participant_id: int) -> None:
    """Delete every segment that may have responses of the participant."""
    is_in_range = sa.literal(participant_id).between(*response_segments.c["min_participant_id", "max_participant_id"])
    connection.execute(response_segments.delete().where(response_segments.c.study_id == study_id, is_in_range))

"""Each participant's counts of answers. Pages poll them, so only participants with new records are counted again."""

from collections import Counter
from collections.abc import Sequence

from forgetlab.services.cache import LruCache
from forgetlab.services.studies import StoredStudy
from forgetlab.store.database import Connection
from forgetlab.store.results import AnswerCounts, DataScope, count_answers
from forgetlab.store.sessions import ParticipantSessionRow

MAX_CACHED_STUDIES = 16
NO_ANSWERS = AnswerCounts(0, 0, 0, 0)

_counts_cache = LruCache[dict[int, tuple[int, AnswerCounts]]](MAX_CACHED_STUDIES)
"""For each study, by participant id: a number of records, and the counts over those."""


def fetch_answer_counts(
    connection: Connection, stored: StoredStudy, scope: DataScope, sessions: Sequence[ParticipantSessionRow]
) -> dict[int, AnswerCounts]:
    """Return the counts of each participant of `sessions`, which must be all the sessions in `scope`."""
    fast_ms, record_counts = stored.study.exclude.fast_ms, Counter[int]()
    if scope != DataScope(stored.id):
        return count_answers(connection, scope, fast_ms)
    for session in sessions:
        record_counts[session.participant_id] += session.recorded
    cached_counts = _counts_cache.get_or_compute(stored.preview_key, dict, version=fast_ms)
    counts = {
        participant_id: answer_counts
        for participant_id, (record_count, answer_counts) in cached_counts.copy().items()
        if record_counts.get(participant_id) == record_count
    }
    if changed_ids := sorted(record_counts.keys() - counts.keys()):
        new_counts = count_answers(connection, DataScope(stored.id, participant_ids=changed_ids), fast_ms)
        for participant_id in changed_ids:
            counts[participant_id] = new_counts.get(participant_id, NO_ANSWERS)
            cached_counts[participant_id] = record_counts[participant_id], counts[participant_id]
    return counts

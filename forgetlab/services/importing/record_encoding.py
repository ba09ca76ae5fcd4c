"""Writing a sequence's records as JSON, once for both the store and the digest.

Stored digests cover this text, so it must remain what `json.dumps` writes by default.
"""

import json
from collections.abc import Iterable, Sequence
from json.encoder import encode_basestring_ascii

from forgetlab.core.hashing import compute_json_digest
from forgetlab.services.importing.column_mapping import ColumnMapping
from forgetlab.services.importing.replay.rows import Columns
from forgetlab.services.importing.replay_script import ReplayScript, encode_sorted
from forgetlab.store.imports import NewRecords

NULL = "null"


def _encode_numbers(values: Sequence[float]) -> list[str]:
    """Encode at least one number. NaN becomes null."""
    return encode_sorted(values)[1:-1].replace("NaN", NULL).split(", ")


def _join_members(member_lists: Iterable[list[str]], record_count: int) -> list[str]:
    """Return each record's JSON object. A member starts with its separator, and is empty if it has no value."""
    members_by_record = zip([""] * record_count, *member_lists, strict=True)
    return [f"{{{members[2:]}}}" for members in map("".join, members_by_record)]


def add_member(object_json: str, key: str, value: str) -> str:
    separator = "" if object_json == "{}" else ", "
    return f"{object_json[:-1]}{separator}{json.dumps(key)}: {json.dumps(value)}}}"


class RecordEncoder:
    """A record's detail has the score, the delay and the kept columns of its row, where they are not empty."""

    def __init__(self, mapping: ColumnMapping) -> None:
        self._number_keys = [role for role in ("correct", "delay_s") if getattr(mapping, role)]
        self._text_keys = list(mapping.get_kept_columns())
        self._digested_keys = sorted([*self._number_keys, *mapping.get_digested_columns()])

    def _encode_members(self, columns: Columns) -> dict[str, list[str]]:
        members = {}
        for key in self._number_keys:
            prefix = f", {json.dumps(key)}: "
            members[key] = ["" if text == NULL else prefix + text for text in _encode_numbers(columns[key])]
        for key in self._text_keys:
            prefix = f", {json.dumps(key)}: "
            members[key] = [prefix + encode_basestring_ascii(text) if text else "" for text in columns[f"kept {key}"]]
        return members

    def encode_records(self, script: ReplayScript) -> tuple[NewRecords, str]:
        """Return the records and the data digest. An event without a target gets an empty record."""
        record_count, members = len(script.events), self._encode_members(script.columns)
        details = _join_members(members.values(), record_count)
        digested_details = details
        if self._digested_keys != list(members):
            digested_details = _join_members((members[key] for key in self._digested_keys), record_count)
        answers = [
            encode_basestring_ascii(answer) if isinstance(answer, str) else encode_sorted(answer)
            for answer in script.answers
        ]
        rt_ms, rt_texts = script.columns["rt_ms"], _encode_numbers(script.columns["rt_ms"])
        for index, encoded in enumerate(script.events):
            if not encoded.event.targets:
                answers[index] = rt_texts[index] = details[index] = digested_details[index] = NULL
        responses = "], [".join(map(", ".join, zip(answers, rt_texts, digested_details, strict=True)))
        records = NewRecords(
            first_trial=len(script.practice_events),
            answers=tuple([None if text == NULL else text for text in answers]),
            rt_ms=tuple([None if text == NULL else value for text, value in zip(rt_texts, rt_ms, strict=True)]),
            details=tuple([None if text == NULL else text for text in details]),
        )
        return records, compute_json_digest(f"[{script.encode_stimuli()}, [[{responses}]]]")

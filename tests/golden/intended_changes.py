"""Every released value that has changed on purpose. Each reason must also be in CHANGELOG.md."""

from dataclasses import dataclass
from unittest.mock import ANY

REMOVED = sentinel("REMOVED")
"""As `expected`, the row no longer exists. As a value in `expected`, the column or key no longer exists."""


@dataclass(frozen=True)
class IntendedChange:
    outputs: tuple[str, ...]
    """Glob patterns of names in fixtures/outputs.tar.xz."""
    released: dict
    """The released values that select the changed rows."""
    expected: dict | REMOVED
    """The new values in those rows."""
    reason: str

    def applies_to(self, row):
        return self.released.items() <= row.items()


EDGE_CASE_RESPONSES = ("exports/edge-cases/public/export.csv", "exports/edge-cases/*/responses.csv")
IMPORTED_RESPONSES = ("exports/imported-trials/public/export.csv", "exports/imported-trials/*/responses.csv")
PUBLIC_TRIAL_TABLES = tuple(f"exports/*/public/{name}.csv" for name in ("export", "responses", "records", "sessions"))
INVALID_ANSWER = {"flags": "invalid-answer", "excluded": "invalid answer"}
WITHDRAWN_PARTICIPANT_COLUMNS = (
    *("part", "progress", "complete", "started_at", "seen_at", "answers", "too_fast", "hidden", "pasted"),
    *("failed_checks", "consent_version", "browser", "screen_width", "screen_height", "touch"),
)

INTENDED_CHANGES = (
    # Scoring
    IntendedChange(
        EDGE_CASE_RESPONSES,
        released={"answer": "otter.", "correct": "0"},
        expected={"correct": "1"},
        reason="Punctuation around an answer is ignored.",
    ),
    IntendedChange(
        EDGE_CASE_RESPONSES,
        released={"answer": "o‘clock", "correct": "0"},
        expected={"correct": "1"},
        reason="All apostrophe variants compare equal.",
    ),
    IntendedChange(
        EDGE_CASE_RESPONSES,
        released={"answer": "1. pyramid\n2. funnel", "target": "pyramid", "recall_order": "2", "intrusions": "2"},
        expected={"recall_order": "1", "intrusions": "0"},
        reason="The numbering of a list is not an intrusion.",
    ),
    IntendedChange(
        EDGE_CASE_RESPONSES,
        released={"answer": "1. pyramid\n2. funnel", "target": "funnel", "recall_order": "4", "intrusions": "2"},
        expected={"recall_order": "2", "intrusions": "0"},
        reason="The numbering of a list is not an intrusion.",
    ),
    IntendedChange(
        EDGE_CASE_RESPONSES,
        released={"answer": "photo/pizza", "target": "photo", "correct": "0", "intrusions": "1"},
        expected={"correct": "1", "recall_order": "1", "intrusions": "0"},
        reason="A slash separates the items of a list.",
    ),
    IntendedChange(
        EDGE_CASE_RESPONSES,
        released={"answer": "photo/pizza", "target": "pizza", "correct": "0", "intrusions": "1"},
        expected={"correct": "1", "recall_order": "2", "intrusions": "0"},
        reason="A slash separates the items of a list.",
    ),
    # Invalid records
    *(
        IntendedChange(
            EDGE_CASE_RESPONSES,
            released={"task": "die", "answer": answer, "flags": "", "excluded": ""},
            expected=INVALID_ANSWER,
            reason="An answer that does not fit its probe is flagged and excluded.",
        )
        for answer in ("[0, 0]", "seven")
    ),
    *(
        IntendedChange(
            EDGE_CASE_RESPONSES,
            released={"task": "gaussian", "estimate": estimate, "flags": "", "excluded": ""},
            expected=INVALID_ANSWER | {"estimate": ""},
            reason="An answer outside the scale gives no estimate, and is flagged and excluded.",
        )
        for estimate in ("inf", "450")
    ),
    *(
        IntendedChange(
            EDGE_CASE_RESPONSES,
            released={"delay_s": delay_s, "flags": ""},
            expected={"delay_s": "", "flags": "negative-delay"},
            reason="A negative delay, from a device clock that stepped back, is missing and flagged.",
        )
        for delay_s in ("-3596.4", "-3595.994")
    ),
    # Exports without --ids
    *(
        IntendedChange(
            (f"exports/{study_name}/public/*.toml",),
            released={},
            expected={f"recruitment.{key}": REMOVED},
            reason="Only an export with --ids holds completion codes and redirects.",
        )
        for study_name, key in [
            ("all-tasks", "completion_codes"),
            ("prolific", "completion_codes"),
            ("personal-link", "completion_codes"),
            ("outbox", "completion_codes"),
            ("sona", "redirects"),
        ]
    ),
    *(
        IntendedChange(
            PUBLIC_TRIAL_TABLES,
            released={"participant": participant_id},
            expected=REMOVED,
            reason="Only an export with --ids holds the rows of a participant who withdrew.",
        )
        for participant_id in ("8", "20")
    ),
    IntendedChange(
        ("exports/*/public/participants.csv", "exports/*/public/participants-command.csv"),
        released={"state": "withdrew"},
        expected=dict.fromkeys(WITHDRAWN_PARTICIPANT_COLUMNS, ""),
        reason="Without --ids, a participant who withdrew keeps only their number, script, condition and state.",
    ),
    # Imports
    *(
        IntendedChange(
            IMPORTED_RESPONSES,
            released={"test": value},
            expected={"test": REMOVED, "file_test": value},
            reason="A kept column with the name of a built-in column gets the prefix file_.",
        )
        for value in ("first", "final")
    ),
    IntendedChange(
        ("exports/imported-trials/*/dictionary.csv",),
        released={"responses.test:": "listed"},
        expected={"responses.test:": REMOVED, "responses.file_test:": "listed"},
        reason="A kept column with the name of a built-in column gets the prefix file_.",
    ),
    IntendedChange(
        ("tables/identities",),
        released={"folded": "zoe\N{COMBINING DIAERESIS}"},
        expected={"folded": "zo\N{LATIN SMALL LETTER E WITH DIAERESIS}"},
        reason="Ids are compared in Unicode NFC.",
    ),
    # New studies
    IntendedChange(
        ("examples/*/preregistration",),
        released={},
        expected={"hash": ANY},
        reason='A new study has the wording standalone. With default_wording = "plain", it has the released hash.',
    ),
    # Enrolment
    IntendedChange(
        ("exports/prolific/*/participants.csv", "exports/prolific/*/participants-command.csv"),
        released={"participant": "23", "answers": "0", "state": "active"},
        expected={"state": "dropped out"},
        reason="A participant with no answer drops out after 5 minutes; this one began 20 minutes ago.",
    ),
    *(
        IntendedChange(
            ("newcomers/prolific",),
            released={"id": participant_id, "number": released_number},
            expected={"number": expected_number, "scripts": ANY},
            reason="Script 2, which an erased participant saw, is not assigned again.",
        )
        for participant_id, released_number, expected_number in [(58, 2, 12), (59, 12, 13)]
    ),
)

"""Converting a data set's files to one table of trials, with the options that import it.

The rows are in the data set's fixed order, in which the import numbers participants and scripts.
"""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import pandas as pd

from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import Dataset
from forgetlab.datasets.contents import FileContents

UNMATCHED_LETTER = "A"
"""No n-back block has it."""


@dataclass(frozen=True)
class TrialTable:
    rows: pd.DataFrame
    """It has the column `participant`. A participant's rows are in order of presentation."""
    options: Mapping[str, Any]
    """The fields of a ColumnMapping."""


def _read_hopper_phases(contents: FileContents, phases: Iterable[str], suffix: str) -> pd.DataFrame:
    tables = []
    for phase in phases:
        texts = [content for path, content in sorted(contents.items()) if path.endswith(f"_{phase}{suffix}.csv")]
        tables += [pd.read_csv(io.BytesIO(text), dtype={"practice": "str"}).assign(phase=phase) for text in texts]
    return pd.concat(tables, ignore_index=True).rename(columns={"subject": "participant", "sub_num": "participant"})


def _read_hopper_cued_recall(contents: FileContents) -> TrialTable:
    rows = _read_hopper_phases(contents, ("Study", "StudyPractice", "TestPractice", "Final"), "")
    rows["practice"] = rows["practice"].replace("TRUE", "T")
    factors = ["phase", "group", "practice", "round"]
    return TrialTable(
        rows.sort_values("onset", kind="stable")[["participant", "cue", "target", "response", *factors]],
        {
            "task": "paired-associates",
            "answer": "response",
            "study_rows": ["phase=Study", "phase=StudyPractice"],
            "keep": factors,
        },
    )


def _read_hopper_free_recall(contents: FileContents) -> TrialTable:
    rows = _read_hopper_phases(contents, ("Study", "Practice", "Final"), "_Data")
    rows = rows[(rows["phase"] != "Practice") | (rows["practice"] != "C")]
    rows["is_study"] = (rows["phase"] == "Study") | ((rows["phase"] == "Practice") & (rows["practice"] == "S"))
    # The data set is scored by exact match, but the scorer would ignore a stray \ or ' after a word.
    rows["response"] = rows["final_resp"].fillna(rows["prac_resp"]).str.replace(r"[\\']$", "X", regex=True)
    columns = ["participant", "list", "phase", "practice", "is_study", "target", "response"]
    return TrialTable(
        rows.sort_values("list", kind="stable")[columns],
        {
            "task": "free-recall",
            "cue": "target",
            "answer": "response",
            "block": "list",
            "phase": "phase",
            "study_rows": "is_study=true",
            "keep": "practice",
        },
    )


def _read_wang_sessions(contents: FileContents, payload_key: str, *, only_last: bool = True) -> pd.DataFrame:
    """Return the rows of the completed sessions. With `only_last`, those of each participant's last one."""
    sessions = [session for session in map(json.loads, contents.values()) if session["status"] == "completed"]
    sessions.sort(key=lambda session: session["completion_order"])
    if only_last:
        sessions = list({session["participant_id"]: session for session in sessions}.values())
    return pd.DataFrame(
        row | {"participant": session["participant_id"], "completion_order": session["completion_order"]}
        for session in sessions
        for row in session["payload"][payload_key]
    )


def _read_wang_digit_span(contents: FileContents, *, reverse: bool) -> TrialTable:
    roles = {"cue": "presentedSequence", "target": "expectedResponse", "answer": "userResponse"}
    return TrialTable(_read_wang_sessions(contents, "trials"), {"task": "digit-span", "reverse": reverse, **roles})


def _read_wang_recognition(contents: FileContents) -> TrialTable:
    roles = {"cue": "word", "target": "expectedResponse", "answer": "userResponse"}
    return TrialTable(_read_wang_sessions(contents, "responses"), {"task": "recognition", **roles})


def _read_wang_n_back(contents: FileContents) -> TrialTable:
    """The files lack the n letters before a block's first question. Those that a later letter matched are restored."""
    rows = _read_wang_sessions(contents, "trials").query("block != 'training-1-back'")
    rows["level"] = rows["block"].str[0].astype(int)
    first_rows = rows.query("trial <= level")
    lead_in_letters = first_rows["letter"].where(first_rows["target"], UNMATCHED_LETTER)
    lead_in_rows = first_rows[["participant", "block", "level"]].assign(letter=lead_in_letters)
    return TrialTable(
        pd.concat([lead_in_rows, rows]).sort_values("level", kind="stable"),
        {"task": "n-back", "cue": "letter", "answer": "response", "rt_ms": "rtMs"},
    )


def _read_wang_variable_mapping(contents: FileContents) -> TrialTable:
    """Each session is an attempt, and all of them count."""
    rows = pd.concat(_read_wang_sessions(contents, key, only_last=False) for key in ("assignments", "questions"))
    roles = {"cue": "name", "target": "city", "answer": "selectedCity", "block": "completion_order"}
    return TrialTable(
        rows.sort_values(["completion_order", "turn"], kind="stable"), {"task": "variable-mapping", **roles}
    )


def _read_foucault(contents: FileContents, **options: Any) -> TrialTable:
    """The ids were dropped, so participants are numbered in file order. Each starts at step 0 of sequence 0."""
    (content,) = contents.values()
    names = {"session_idx": "sequence", "outcome_idx": "step", "hidden_parameter": "truth"}
    rows = pd.read_csv(io.BytesIO(content)).rename(columns=names).astype({"sequence": int, "step": int})
    rows["participant"] = ((rows["sequence"] == 0) & (rows["step"] == 0)).cumsum()
    return TrialTable(rows, {"estimate_timing": "after", **options})


TABLE_READERS: Mapping[str, Callable[[FileContents], TrialTable]] = frozendict(
    {
        "hopper-cued-recall": _read_hopper_cued_recall,
        "hopper-free-recall": _read_hopper_free_recall,
        "wang-digit-span": partial(_read_wang_digit_span, reverse=False),
        "wang-reverse-digit-span": partial(_read_wang_digit_span, reverse=True),
        "wang-n-back": _read_wang_n_back,
        "wang-recognition": _read_wang_recognition,
        "wang-variable-mapping": _read_wang_variable_mapping,
        "foucault-probability": partial(_read_foucault, task="die"),
        "foucault-position": partial(_read_foucault, task="gaussian", scale=(0, 1)),
    }
)


def _order_participants(dataset: Dataset, rows: pd.DataFrame) -> list[Any]:
    """Shuffle the participants by a hash of their id, and alternate between the values of the column `group`.

    The hash does not depend on the task, so a person who is in several of a source's data sets has a similar rank
    in each. Changing it would change every benchmark result.
    """
    groups = [group_rows for _, group_rows in rows.groupby("group")] if "group" in rows else [rows]
    shuffled_groups = [
        sorted(
            group_rows["participant"].unique().tolist(),
            key=lambda participant: compute_digest("dataset order", dataset.source.directory, participant),
        )
        for group_rows in groups
    ]
    return [participant for batch in zip_longest(*shuffled_groups) for participant in batch if participant is not None]


def _rank_sequences(rows: pd.DataFrame, participants: Iterable[Any]) -> pd.Series:
    """Return the rank of each row's sequence within its participant.

    Participants share sequences, so rank 0 goes to the earliest whose outcomes no earlier participant has at rank 0.
    """
    outcomes = rows.groupby(["participant", "sequence"])["outcome"].agg(tuple)
    first_sequences, used_outcomes = {}, set()
    for participant in participants:
        sequence = next(label for label, values in outcomes.loc[participant].items() if values not in used_outcomes)
        first_sequences[participant] = sequence
        used_outcomes.add(outcomes.loc[participant, sequence])
    first_sequence = rows["participant"].map(first_sequences)
    return (rows["sequence"] + (rows["sequence"] < first_sequence)).mask(rows["sequence"] == first_sequence, 0)


def read_trial_table(dataset: Dataset, contents: FileContents) -> TrialTable:
    """Return the trials of `dataset`, whose verified files are `contents`, in its fixed order.

    If participants have several sequences, one sequence of each comes first, then a second of each, and so on.
    """
    table = TABLE_READERS[dataset.name](contents)
    rows = table.rows.reset_index(drop=True)
    participants = _order_participants(dataset, rows)
    ranks = rows["participant"].map({participant: rank for rank, participant in enumerate(participants)})
    if "sequence" in rows:
        ranks += len(participants) * _rank_sequences(rows, participants)
    return TrialTable(rows.loc[ranks.sort_values(kind="stable").index], table.options)

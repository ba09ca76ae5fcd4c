"""Scoring attempts: all that depends only on the study's settings, a script and the records of one subject."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from forgetlab.services.derivation.columns import RESPONSE_COLUMNS, add_run_columns
from forgetlab.services.derivation.disturbances import (
    SHOWN_TWICE_PATTERN,
    append_flag,
    find_dependent_rows,
    select_current_rules,
)
from forgetlab.services.derivation.file_columns import parse_details
from forgetlab.services.derivation.segments import FILE_PREFIX, SCORE_PREFIX, TAG_PREFIX, Segment, create_segment
from forgetlab.services.derivation.stops import mark_stopped_rows
from forgetlab.services.participants import build_participant_table
from forgetlab.services.script_tables import TARGET_COLUMNS
from forgetlab.services.study_data import CollectedData
from forgetlab.trials.answer_types.base import decode_answer
from forgetlab.trials.answer_types.registry import ANSWER_TYPES, get_answer_type
from forgetlab.trials.replies import ReplyStatus
from forgetlab.trials.script import AnswerSpec

_ANSWER_SPEC = TypeAdapter(AnswerSpec)


def score_attempts(data: CollectedData) -> Segment:
    """Return the responses of `data`. No attempt's rows depend on which other attempts `data` has."""
    attempts = _build_attempt_table(data)
    tag_names = [name for name in data.targets if name not in {*RESPONSE_COLUMNS, *TARGET_COLUMNS}]
    rows, further_columns = data.targets[tag_names].iloc[:0].assign(play_id=0), {}
    if len(data.targets) and len(data.records):
        data.records["flags"] = data.records["flags"].fillna("")
        rows = _join_records(data.records, attempts, data.targets)
    if len(rows):
        further_columns = _score_rows(rows, data)
    row_counts = rows["play_id"].value_counts().reindex(attempts["play_id"], fill_value=0)
    tag_columns = {TAG_PREFIX + str(name): rows[name] for name in tag_names}
    return create_segment(attempts.assign(row_count=row_counts.to_numpy()), rows, tag_columns | further_columns)


def _score_rows(rows: pd.DataFrame, data: CollectedData) -> dict[str, pd.Series]:
    """Complete the columns of `rows` in place, and return those of its tasks and of its file, with their prefixes."""
    study, records = data.enrollment.study, data.records
    _add_conditions(rows, data)
    is_unanswered = rows["reply_status"].notna() & (rows["reply_status"] != ReplyStatus.ANSWERED.value)
    rows["excluded"] = rows["excluded"].mask(is_unanswered, rows["reply_status"])
    rows["is_invalid"] = is_unanswered | _find_invalid_answers(rows, data)
    answer_codes, answers = pd.factorize(rows["answer"].fillna('""'))
    rows["answer"] = pd.array(list(map(decode_answer, answers.tolist())), "str").take(answer_codes)
    rows["rt_ms"] = rows["rt_ms"].round(1)
    _add_target_in_context(rows)
    _add_delays(rows, records.loc[records["started_at"].notna(), ["play_id", "trial", "ended_at", "flags"]])
    for flag, labels in find_dependent_rows(rows, data).items():
        append_flag(rows, labels, flag)
    append_flag(rows, rows.index[rows["is_invalid"] & rows["run"].isna()], "invalid-answer")
    _exclude_flagged_rows(rows, data)
    if "waits" in rows:
        rows["lag"] += (rows["filler"] * rows["waits"]).fillna(0)
    score_columns = _compute_score_columns(rows, data)
    for name in score_columns.keys() & RESPONSE_COLUMNS.keys():
        rows[name] = score_columns.pop(name)
    mark_stopped_rows(rows, data)
    file_columns = parse_details(rows) if study.imported else {}
    return {SCORE_PREFIX + name: cells for name, cells in score_columns.items()} | {
        FILE_PREFIX + name: cells for name, cells in file_columns.items()
    }


def _build_attempt_table(data: CollectedData) -> pd.DataFrame:
    """Return a row for each attempt, with its script and its participant or run, in the order of the responses."""
    attempts = add_run_columns(data.attempts, data.runs)
    participants = build_participant_table(data.enrollment).set_index("participant")
    attempts = attempts.assign(
        complete=attempts["run"].notna() | attempts["participant"].isin(participants.index[participants["complete"]]),
        excluded=attempts["participant"].map(participants["excluded"]).astype("str"),
    )
    return sort_attempts(attempts).reset_index(drop=True)


def sort_attempts(attempts: pd.DataFrame) -> pd.DataFrame:
    """Return `attempts` in the order of the responses, in which participants come first."""
    return attempts.sort_values(["run", "script", "participant", "script_id"], na_position="first")


def _add_conditions(rows: pd.DataFrame, data: CollectedData) -> None:
    """An import stores the condition as a tag, since it may vary within a script. Otherwise the number decides."""
    codes, numbers = pd.factorize(rows["script"])
    conditions = pd.array([data.enrollment.study.get_condition(number) or None for number in numbers.tolist()], "str")
    numbered_conditions = pd.Series(conditions.take(codes), rows.index)
    has_tag = "condition" in rows
    rows["condition"] = rows["condition"].astype("str").fillna(numbered_conditions) if has_tag else numbered_conditions


def _join_records(records: pd.DataFrame, attempts: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """Join the three tables, in the order of `attempts` and then of `targets`.

    To save memory, only row indices are merged and sorted, on one integer key for script and trial.
    """
    stride = max(records["trial"].max(), targets["trial"].max()) + 1
    attempt_indices = pd.Index(attempts["play_id"]).get_indexer(pd.Index(records["play_id"]))
    record_keys = pd.DataFrame({"key": attempts["script_id"].to_numpy()[attempt_indices] * stride + records["trial"]})
    record_keys = record_keys.assign(attempt=attempt_indices, record=record_keys.index)[attempt_indices >= 0]
    target_keys = pd.DataFrame({"key": targets["script_id"] * stride + targets["trial"]}).reset_index(names="target")
    indices = record_keys.merge(target_keys)
    indices = indices.take(np.argsort(indices["attempt"] * len(targets) + indices["target"], kind="stable"))
    del record_keys, target_keys, attempt_indices
    tables = {
        "record": records.drop(columns="ended_at"),
        "attempt": attempts.drop(columns=["play_id", "version"]),
        "target": targets.drop(columns=["script_id", "script", "task", "trial"]),
    }
    return pd.concat(
        [table.take(indices[name].to_numpy()).reset_index(drop=True) for name, table in tables.items()], axis=1
    )


def _find_invalid_answers(rows: pd.DataFrame, data: CollectedData) -> pd.Series:
    """Validate what participants' browsers sent, and the estimates that model servers gave as text.

    Imported answers were validated on import, and have scales of their own. Each distinct pair of an answer and an
    AnswerSpec is validated once.
    """
    estimate_kinds = [kind for kind, answer_type in ANSWER_TYPES.items() if answer_type.is_estimate]
    is_estimate_text = rows["ask"].isin(estimate_kinds) & rows["answer"].str.startswith('"', na=False)
    needs_check = is_estimate_text if data.enrollment.study.imported else is_estimate_text | rows["run"].isna()
    answer_codes, answers = pd.factorize(rows.loc[needs_check, "answer"].fillna("null"))
    ask_codes, ask_texts = pd.factorize(rows.loc[needs_check, "ask_json"])
    asks = [_ANSWER_SPEC.validate_json(text) for text in ask_texts.tolist()]
    pair_codes, pairs = pd.factorize(answer_codes * len(asks) + ask_codes)
    answer_texts, is_valid_pair = answers.tolist(), np.empty(len(pairs), bool)
    for pair_index, pair in enumerate(pairs.tolist()):
        answer, ask = answer_texts[pair // len(asks)], asks[pair % len(asks)]
        is_valid_pair[pair_index] = get_answer_type(ask.kind).is_valid_answer(answer, ask)
    is_invalid = np.zeros(len(rows), bool)
    is_invalid[needs_check.to_numpy()] = ~is_valid_pair[pair_codes]
    return pd.Series(is_invalid, rows.index)


def _add_target_in_context(rows: pd.DataFrame) -> None:
    """Unpack each record's `in_context` bits. The value is missing for a target without a lag, such as a foil."""
    codes, bit_strings = pd.factorize(rows["in_context"].fillna(""))
    bits = np.array(list("".join(bit_strings.tolist()) + "0")) == "1"
    has_value = (rows["in_context"].notna() & rows["lag"].notna()).to_numpy()
    bit_indices = np.r_[0, bit_strings.str.len()].cumsum()[codes] + rows["index"].to_numpy()
    rows["target_in_context"] = pd.arrays.BooleanArray(bits[np.where(has_value, bit_indices, 0)], ~has_value)


def _add_delays(rows: pd.DataFrame, timed_records: pd.DataFrame) -> None:
    """Add participants' `delay_s` since the target's presentation, and flag any disturbance during that delay."""
    timed_records = timed_records.set_index(["play_id", "trial"]).sort_index()
    probes = rows.loc[rows["started_at"].notna() & rows["lag"].notna(), ["play_id", "trial", "lag", "started_at"]]
    probe_keys = pd.MultiIndex.from_frame(probes[["play_id", "trial"]])
    study_keys = pd.MultiIndex.from_arrays([probes["play_id"], (probes["trial"] - probes["lag"] - 1).astype(int)])
    study_records = timed_records.reindex(study_keys).set_axis(probes.index)
    delay_s = (probes["started_at"] - study_records["ended_at"]).round(3)
    rows["delay_s"] = delay_s.mask(delay_s < 0)
    reload_counts = timed_records["flags"].str.contains("resumed").cumsum()
    masks_by_flag = {
        "spans-break": reload_counts.reindex(probe_keys).to_numpy() > reload_counts.reindex(study_keys).to_numpy(),
        "study-hidden": study_records["flags"].str.contains("hidden(?: |$)"),
        "study-cut-short": study_records["flags"].str.contains("(?:^| )cut-short"),
        "negative-delay": delay_s < 0,
    }
    for flag, mask in masks_by_flag.items():
        append_flag(rows, probes.index[np.asarray(mask, dtype=bool)], flag)


def _exclude_flagged_rows(rows: pd.DataFrame, data: CollectedData) -> None:
    """Set rows["excluded"] from the flags, by the study's exclusion rules. A row keeps its first reason."""
    rules = data.enrollment.study.exclude
    flagged_rows = rows.loc[rows["flags"] != "", ["play_id", "trial", "flags"]]

    def exclude_rows(candidates: pd.DataFrame, flag_pattern: str, reason: str) -> None:
        labels = candidates.index[candidates["flags"].str.contains(flag_pattern)]
        if len(labels):
            rows.loc[labels, "excluded"] = rows.loc[labels, "excluded"].fillna(reason)

    if rules.unseen:
        exclude_rows(flagged_rows, "study-hidden|study-cut-short", "did not see the target")
    if rules.interrupted:
        exclude_rows(flagged_rows, "spans-break", "interrupted")
    if rules.shown_twice:
        repeated_rows = flagged_rows[flagged_rows["flags"].str.contains(SHOWN_TWICE_PATTERN)]
        exclude_rows(select_current_rules(repeated_rows, data), SHOWN_TWICE_PATTERN, "shown twice")
    exclude_rows(flagged_rows, "invalid-answer", "invalid answer")


def _compute_score_columns(rows: pd.DataFrame, data: CollectedData) -> dict[str, pd.Series]:
    """Return the columns that depend on the answer: those of its answer type, and then those of its task."""
    study, score_tables = data.enrollment.study, []
    for (label, kind), group in _group_rows(rows, ["task", "ask"]):
        scorer, is_invalid = study.create_scorer(str(label), data.nouns), group["is_invalid"]
        valid_answers = group["answer"].mask(is_invalid, "")
        scores = get_answer_type(str(kind)).score_responses(group.assign(answer=valid_answers), scorer)
        if is_invalid.any():
            scores.loc[is_invalid, scores.columns.difference(["outside"])] = np.nan
        task = study.get_tasks_by_label()[str(label)]
        score_tables.append(scores.assign(**task.compute_columns(group.assign(**scores), scorer)))
    return {str(name): column for name, column in pd.concat(score_tables).reindex(rows.index).items()}


def _group_rows(rows: pd.DataFrame, keys: list[str]) -> Iterable[tuple[Any, pd.DataFrame]]:
    """Skip groupby if there is one group, since it would copy every column."""
    first_values = tuple(rows[key].iloc[0] for key in keys)
    is_one_group = all((rows[key] == value).all() for key, value in zip(keys, first_values, strict=True))
    return [(first_values, rows)] if is_one_group else rows.groupby(keys, sort=False)

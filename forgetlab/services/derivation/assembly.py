"""Assembling scored attempts into the responses: their order, their runs, and what depends on several subjects."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import pandas_dtype

from forgetlab.analysis.parallel import map_in_threads
from forgetlab.services.derivation.columns import MATCHED_EXCLUSION_PREFIX, RESPONSE_COLUMNS, add_run_columns
from forgetlab.services.derivation.file_columns import build_file_columns
from forgetlab.services.derivation.scoring import sort_attempts
from forgetlab.services.derivation.segments import FILE_PREFIX, SCORE_PREFIX, TAG_PREFIX, Segment, decode_text
from forgetlab.services.dictionary import get_dictionary_key
from forgetlab.study.spec import Study
from forgetlab.trials.answer_types.registry import ANSWER_TYPES
from forgetlab.trials.stopping import AFTER_STOP_REASON

NULLABLE_DTYPES = frozendict({pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()})


@dataclass(frozen=True)
class ResponseTable:
    """The responses, in a fraction of the memory of their data frame."""

    rows: pd.DataFrame
    """`participant`, and the columns that vary within an attempt. Text may be categorical."""
    attempts: pd.DataFrame
    """`play_id`, and the other columns."""
    attempt_indices: np.ndarray
    """For each of `rows`, its row of `attempts`."""

    def select_rows(self, selection: np.ndarray | slice) -> ResponseTable:
        """`selection` is a mask or a slice."""
        rows = self.rows.iloc[selection].reset_index(drop=True)
        return replace(self, rows=rows, attempt_indices=self.attempt_indices[selection])

    def build_frame(self) -> pd.DataFrame:
        """Return every column of the responses. `raw_reply` is empty."""
        missing_text = pd.Series(pd.array(pa.nulls(len(self.rows), pa.large_string()), "str"))
        names = list(dict.fromkeys([*RESPONSE_COLUMNS, *self.rows.columns]))
        # Selected beforehand, since a data frame is not thread-safe.
        columns = {name: self.rows[name] if name in self.rows else self.attempts[name] for name in names}

        def build_column(name: str) -> pd.Series:
            cells = columns[name]
            if RESPONSE_COLUMNS.get(name) == "str" and cells.isna().all():
                return missing_text.copy()  # The copies share one immutable buffer.
            if name not in self.rows:
                return pd.Series(cells.array.take(self.attempt_indices), copy=False)
            cells = decode_text(cells)
            return cells.astype(pandas_dtype(RESPONSE_COLUMNS[name])) if name in RESPONSE_COLUMNS else cells

        return pd.DataFrame(dict(zip(names, map_in_threads(build_column, names), strict=True)), copy=False)


def assemble_responses(study: Study, segment: Segment, runs: pd.DataFrame) -> ResponseTable:
    """`runs` has the study's rows of that table. Only the attempts of `segment` are matched with each other."""
    attempts = segment.attempts.to_pandas(types_mapper=NULLABLE_DTYPES.get)
    attempts["start"] = attempts["row_count"].cumsum() - attempts["row_count"]
    attempts = sort_attempts(attempts).reset_index(drop=True)
    attempts = add_run_columns(attempts, runs).assign(raw_reply=pd.Series(dtype="str"))
    row_counts = attempts["row_count"].to_numpy(int)
    attempt_indices = np.repeat(np.arange(len(attempts), dtype=np.int32), row_counts)
    offsets = attempts["start"].to_numpy(int) - (row_counts.cumsum() - row_counts)
    row_indices = np.arange(len(attempt_indices)) + offsets[attempt_indices] if offsets.any() else None
    names = segment.rows.schema.names
    columns = dict(zip(names, map_in_threads(partial(_read_column, segment.rows, row_indices), names), strict=True))

    rows = pd.DataFrame({name: cells for name, cells in columns.items() if name in RESPONSE_COLUMNS}, copy=False)
    rows["participant"] = attempts["participant"].array.take(attempt_indices)
    probes = pd.DataFrame({name: columns[name] for name in ("trial", "index", "file_keys")}, copy=False).assign(
        script=np.repeat(attempts["script"].to_numpy(np.int32), row_counts),
        script_id=np.repeat(attempts["script_id"].to_numpy(np.int32), row_counts),
        is_human=rows["participant"].notna(),
        excluded=decode_text(columns["excluded"]),
    )
    _exclude_matched_model_rows(probes, attempts)
    if columns["is_after_stop"].any():
        is_newly_excluded = columns["is_after_stop"] & probes["excluded"].isna()
        probes["excluded"] = probes["excluded"].mask(is_newly_excluded, AFTER_STOP_REASON)
    further_columns = _order_task_columns(study, columns) | {"excluded": probes["excluded"]}
    for name, cells in (further_columns | build_file_columns(probes, _select_prefixed(columns, FILE_PREFIX))).items():
        rows[name] = cells
    return ResponseTable(rows, attempts, attempt_indices)


def _read_column(rows: pa.Table, row_indices: np.ndarray | None, name: str) -> pd.Series:
    """Return the cells at `row_indices`, or all. An integer tag becomes a float if it has missing values."""
    column = rows[name]
    if row_indices is not None:
        column = column.unify_dictionaries().combine_chunks().take(row_indices)
    cells: pd.Series = column.to_pandas(types_mapper=None if name.startswith(TAG_PREFIX) else NULLABLE_DTYPES.get)
    return cells.copy() if isinstance(cells.dtype, np.dtype) else cells  # A view of Arrow's memory is read-only.


def _select_prefixed(columns: dict[str, pd.Series], prefix: str) -> dict[str, pd.Series]:
    return {name.removeprefix(prefix): cells for name, cells in columns.items() if name.startswith(prefix)}


def _order_task_columns(study: Study, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Return the tags and then the scores, each in the order of the tasks. An answer type's precede its task's."""
    tags, scores = _select_prefixed(columns, TAG_PREFIX), _select_prefixed(columns, SCORE_PREFIX)
    if not (tags or scores):
        return {}
    answer_names = {column.name for answer_type in ANSWER_TYPES.values() for column in answer_type.output_columns}
    declared_names = []
    for task in study.task:
        names = [column.name for column in task.list_output_columns()]
        declared_names += sorted(names, key=lambda name: name not in answer_names)

    def get_rank(name: str) -> tuple[int, int, str]:
        key = name if name in declared_names else get_dictionary_key(name)
        return declared_names.index(key) if key in declared_names else len(declared_names), len(name), name

    return {name: section[name] for section in (tags, scores) for name in sorted(section, key=get_rank)}


def _exclude_matched_model_rows(probes: pd.DataFrame, attempts: pd.DataFrame) -> None:
    """Exclude a model row, in place, if all human rows with the same script, or the same target, are excluded."""
    is_human = probes["is_human"]
    if is_human.all():
        return
    human_attempts = attempts[attempts["run"].isna()].astype({"script": int})
    affected_scripts = {
        *human_attempts.loc[human_attempts["excluded"].notna(), "script"].tolist(),
        *probes.loc[is_human & probes["excluded"].notna(), "script"].unique().tolist(),
    }
    is_affected = probes["script"].isin(affected_scripts)
    human_rows, model_rows = probes[is_affected & is_human], probes[is_affected & ~is_human]
    if model_rows.empty:
        return
    model_reasons = model_rows["excluded"]
    # Whole scripts come first, since an excluded dropout has no rows for the later probes.
    for table, keys in ((human_attempts, ["script"]), (human_rows, ["script_id", "trial", "index"])):
        reasons = table.groupby(keys)["excluded"]
        unanimous_reasons = (MATCHED_EXCLUSION_PREFIX + reasons.first()[reasons.count() == reasons.size()]).rename(
            "matched"
        )
        matched_reasons = model_rows[keys].merge(unanimous_reasons.reset_index(), how="left")["matched"]
        model_reasons = model_reasons.fillna(matched_reasons.set_axis(model_rows.index))
    probes["excluded"] = probes["excluded"].fillna(model_reasons)

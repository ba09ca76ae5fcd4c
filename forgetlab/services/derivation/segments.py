"""Segments: the scored responses of some attempts, as Arrow tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forgetlab.core.tables import format_cell

TEXT = pa.dictionary(pa.int32(), pa.large_string())
ATTEMPT_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("play_id", "version", "script_id", "script", "participant", "run", "row_count"), pa.int64()),
        "task": pa.large_string(),
        "complete": pa.bool_(),
        "excluded": pa.large_string(),
    }
)
"""`complete` and `excluded` describe the participant. An attempt without records has a `row_count` of 0."""
ROW_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("trial", "index", "lag"), pa.int32()),
        **dict.fromkeys(("delay_s", "correct", "p_correct", "rt_ms"), pa.float64()),
        **dict.fromkeys(("target_in_context", "is_after_stop"), pa.bool_()),
        **dict.fromkeys(("condition", "cue", "target", "answer", "excluded", "flags", "backend", "reply_status"), TEXT),
        "file_keys": TEXT,  # Of an imported row: the keys of its record's detail, as a JSON list.
    }
)
"""The columns that every segment has. The names of its other columns have one of the following prefixes."""
TAG_PREFIX, SCORE_PREFIX, FILE_PREFIX = "tag:", "score:", "file:"


@dataclass(frozen=True)
class Segment:
    attempts: pa.Table
    rows: pa.Table
    """The rows of each of `attempts` in turn, each attempt's in the order of its targets."""

    def select_attempts(self, mask: np.ndarray) -> Segment:
        row_mask = np.repeat(mask, self.attempts["row_count"].to_numpy())
        return Segment(self.attempts.filter(mask), self.rows.filter(row_mask))


def create_segment(attempts: pd.DataFrame, rows: pd.DataFrame, further_columns: dict[str, pd.Series]) -> Segment:
    """Take ATTEMPT_SCHEMA from `attempts` and ROW_SCHEMA from `rows`. Any column that `rows` lacks is null."""
    attempt_arrays = [pa.array(attempts[field.name], field.type) for field in ATTEMPT_SCHEMA]
    row_arrays = {field.name: pa.nulls(len(rows), field.type) for field in ROW_SCHEMA}
    for name in row_arrays.keys() & set(rows.columns):
        arrow_type = ROW_SCHEMA.field(name).type
        row_arrays[name] = _convert_cells(rows[name].astype("str" if arrow_type == TEXT else float)).cast(arrow_type)
    further_arrays = {name: _convert_cells(cells) for name, cells in further_columns.items()}
    return Segment(pa.table(attempt_arrays, schema=ATTEMPT_SCHEMA), pa.table(row_arrays | further_arrays))


def _convert_cells(cells: pd.Series) -> pa.ChunkedArray:
    """Values of several types become text, since a tag may be numeric in one task or script and text in another."""
    if cells.dtype == object or isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object).map(format_cell, na_action="ignore").astype("str")
    column = pa.table({"cells": cells})["cells"]
    return _encode_text(column) if cells.dtype == "str" else column


def _encode_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` as TEXT, with a dictionary of only the values that occur in it."""
    return pa.chunked_array([pc.dictionary_encode(column.cast(pa.large_string()).combine_chunks())])


def decode_text(cells: pd.Series) -> pd.Series:
    """Convert a categorical column to `str`, and return any other unchanged. `astype` is ten times as slow."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    codes = cells.cat.codes.to_numpy()
    texts = pa.array(cells.cat.categories.astype("str"), pa.large_string()).take(pa.array(codes, mask=codes < 0))
    return pd.Series(pd.array(texts, "str"), cells.index)


def _find_common_type(types: set[pa.DataType | None]) -> pa.DataType:
    """Return the type that the values would have in one segment. None stands for a segment that lacks a tag."""
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types <= {pa.int64(), pa.float64(), None} else TEXT


def _concatenate_column(name: str, tables: Sequence[pa.Table]) -> pa.ChunkedArray:
    columns = [table[name] if name in table.schema.names else None for table in tables]
    types = {None if column is None else column.type for column in columns}
    common_type = _find_common_type(types if name.startswith(TAG_PREFIX) else types - {None})
    chunks = []
    for table, column in zip(tables, columns, strict=True):
        if column is None:
            chunks.append(pa.nulls(len(table), common_type))
        elif common_type == TEXT and column.type != TEXT:
            chunks += _convert_cells(pd.Series(column.to_pylist(), dtype=object)).chunks
        else:
            chunks += column.cast(common_type, safe=False).chunks
    return pa.chunked_array(chunks, common_type)


def concatenate_segments(segments: Sequence[Segment]) -> Segment:
    """Return the segment that scoring all their attempts together gives, but for the order of columns and attempts."""
    if not segments:
        return Segment(ATTEMPT_SCHEMA.empty_table(), ROW_SCHEMA.empty_table())
    tables = [segment.rows for segment in segments]
    names = dict.fromkeys([*table.schema.names for table in tables])
    rows = pa.table({name: _concatenate_column(name, tables) for name in names})
    return Segment(pa.concat_tables(segment.attempts for segment in segments), rows)


def serialize_table(table: pa.Table) -> bytes:
    """Dictionaries are rebuilt, since they would retain the answers of attempts that moved to another segment."""
    columns = [_encode_text(column) if column.type == TEXT else column for column in table.columns]
    table = pa.table(columns, table.schema.names).combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def parse_table(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()

"""A grid of text cells in Arrow memory. A test of every cell is one call, however many columns there are."""

from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from typing import Self

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

MIN_SEPARATE_ROW_COUNT = 1000


def _has_text(cells: pa.LargeStringArray) -> bool:
    """Return False only if every cell is empty. A slice is judged by the array whose buffer it shares."""
    text_buffer = cells.buffers()[2]
    return text_buffer is not None and text_buffer.size > 0


def _create_empty_cells(cell_count: int) -> pa.LargeStringArray:
    offsets = pa.py_buffer(np.zeros(cell_count + 1, np.int64))
    return pa.LargeStringArray.from_buffers(cell_count, offsets, pa.py_buffer(b""))


class CellGrid:
    def __init__(self, columns: Sequence[pa.ChunkedArray]) -> None:
        self.columns = columns
        self.row_count = len(columns[0])
        self._cells = pa.chunked_array([*column.chunks for column in columns], pa.large_string())

    @classmethod
    def from_row_chunks(cls, chunks: Iterable[np.ndarray]) -> Self:
        """Join two-dimensional arrays of str, which have the same number of columns."""
        arrays = [[pa.array(cells, pa.large_string()) for cells in chunk.T] for chunk in chunks]
        return cls([pa.chunked_array(column_arrays) for column_arrays in zip(*arrays, strict=True)])

    @classmethod
    def from_batches(cls, batches: Iterable[pa.RecordBatch]) -> Self:
        """Join batches of text columns. A batch's empty columns share one array, since each cell takes 8 bytes."""
        arrays = []
        for batch in batches:
            empty_cells = next(filterfalse(_has_text, batch.columns), None)
            arrays.append([cells if _has_text(cells) else empty_cells for cells in batch.columns])
        return cls([pa.chunked_array(column_arrays) for column_arrays in zip(*arrays, strict=True)])

    def append_empty_column(self) -> CellGrid:
        return CellGrid([*self.columns, pa.chunked_array([_create_empty_cells(self.row_count)])])

    def test_cells(self, predicate: Callable[[pa.Array], pa.Array]) -> np.ndarray:
        """Return the Boolean result for each cell, indexed by column and then row."""
        # Arrow compiles a pattern once for each chunk, so short chunks are joined.
        is_short = self.row_count < MIN_SEPARATE_ROW_COUNT
        chunks = [self._cells.combine_chunks()] if is_short else self._cells.chunks
        mask = np.full(len(self._cells), predicate(_create_empty_cells(1))[0].as_py())
        start = 0
        for cells in chunks:
            if _has_text(cells):
                mask[start : start + len(cells)] = predicate(cells).to_numpy(zero_copy_only=False)
            start += len(cells)
        return mask.reshape(len(self.columns), self.row_count)

    def select_rows(self, is_selected: np.ndarray, column_indices: Iterable[int] | None = None) -> CellGrid:
        """Return the rows where `is_selected` is true. Contiguous rows share the memory of this grid."""
        columns = self.columns if column_indices is None else [self.columns[index] for index in column_indices]
        start, row_count = int(is_selected.argmax()), int(is_selected.sum())
        if is_selected[start : start + row_count].all():
            return CellGrid([column.slice(start, row_count) for column in columns])
        mask = pa.array(is_selected)
        return CellGrid([column.filter(mask) for column in columns])

    def slice_rows(self, start: int, row_count: int | None = None) -> CellGrid:
        return CellGrid([column.slice(start, row_count) for column in self.columns])

    def to_rows(self) -> list[tuple[str, ...]]:
        cells = self._cells.to_pylist()
        return [tuple(cells[row_index :: self.row_count]) for row_index in range(self.row_count)]

    def to_frame(self) -> pd.DataFrame:
        dtype = pd.StringDtype("pyarrow", np.nan)
        arrays = (pd.arrays.ArrowStringArray(column, dtype=dtype) for column in self.columns)  # type: ignore[call-arg]
        return pd.DataFrame(dict(enumerate(arrays)), copy=False)

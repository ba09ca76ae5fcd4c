"""Results files, which hold summary figures and no trials: the shipped one, and those that `--output` writes."""

import json
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from forgetlab.core.atomic_write import write_atomically
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS
from forgetlab.services.benchmark.planning import select_datasets
from forgetlab.services.benchmark.rows import PublishedScore, ScorecardRow
from forgetlab.services.benchmark.scorecards import list_stored_scorecards

DECIMAL_COUNT = 6

_ROWS = TypeAdapter(list[ScorecardRow])


@cache
def _read_reference_rows() -> tuple[ScorecardRow, ...]:
    return tuple(_ROWS.validate_json(files("forgetlab.data").joinpath("benchmark_reference.json").read_bytes()))


def load_reference_results() -> list[ScorecardRow]:
    """Return the rows that ship with forgetlab. They need no data set."""
    return list(_read_reference_rows())


def load_published_scores() -> list[PublishedScore]:
    """Return Wang et al.'s scores of their own systems."""
    table = tomllib.loads(files("forgetlab.data").joinpath("published_scores.toml").read_text(encoding="utf-8"))
    return [PublishedScore(**{"dataset": None, "source": table["source"]} | score) for score in table["score"]]


def merge_rows(earlier_rows: Iterable[ScorecardRow], later_rows: Iterable[ScorecardRow]) -> list[ScorecardRow]:
    """Return the rows in order of data set. A later row replaces one with the same subject and version."""
    rows = {(row.dataset, row.subject_key, row.benchmark_version): row for row in (*earlier_rows, *later_rows)}
    return [row for name in DATASETS for row in rows.values() if row.dataset == name]


def list_all_scorecards(dataset_names: Iterable[str] = ()) -> list[ScorecardRow]:
    """Return the shipped and the stored rows of the named data sets, or of all. Nothing is downloaded."""
    selected_names = {dataset.name for dataset in select_datasets(dataset_names)}
    rows = merge_rows(load_reference_results(), list_stored_scorecards())
    return [row for row in rows if row.dataset in selected_names]


def read_results_file(path: Path) -> list[ScorecardRow]:
    """Return no rows if the file does not exist yet. Raise UserError if it has other contents, or cannot be created."""
    if not path.parent.is_dir():
        raise UserError(f"Cannot write {path}, since the directory {path.parent} does not exist.")
    try:
        return _ROWS.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError:
        raise UserError(f"{path} is not a file of benchmark results, and is unchanged; name another file.") from None


def _format_row(row: ScorecardRow) -> str:
    rounded = json.loads(
        row.model_dump_json(exclude_defaults=True), parse_float=lambda text: round(float(text), DECIMAL_COUNT)
    )
    return json.dumps(rounded, ensure_ascii=False, separators=(",", ":"))


def update_results_file(path: Path, rows: Sequence[ScorecardRow], command: str) -> None:
    """Merge `rows` into the file, one a line. Each replaces the row with its data set, subject and size.

    A row of people or of a baseline is left out if the file has it under another wording.
    """
    keys = {(row.dataset, row.subject_key, row.size) for row in rows}
    kept_rows = [row for row in read_results_file(path) if (row.dataset, row.subject_key, row.size) not in keys]
    kept_keys = {row.promptless_key for row in kept_rows} - {None}
    new_rows = [row.model_copy(update={"command": command}) for row in rows if row.promptless_key not in kept_keys]
    merged_rows = merge_rows(kept_rows, new_rows)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("[\n" + ",\n".join(map(_format_row, merged_rows)) + "\n]\n", encoding="utf-8")

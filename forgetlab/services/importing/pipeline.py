"""The steps of an import, from files or a data frame to an ImportReport."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from forgetlab.core import tables
from forgetlab.core.errors import UserError
from forgetlab.core.formatting import format_count
from forgetlab.core.tables import find_column, has_column, normalize_header, to_text_cells
from forgetlab.services.derivation.updater import update_study_segments
from forgetlab.services.importing.batch import ImportBatch
from forgetlab.services.importing.cells import iterate_text_rows, match_cells
from forgetlab.services.importing.column_guessing import complete_mapping
from forgetlab.services.importing.column_mapping import (
    DRIFT_TASKS,
    ColumnMapping,
    format_option_name,
    get_default_columns,
    parse_row_filters,
)
from forgetlab.services.importing.deduplication import (
    DeduplicationResult,
    ImportedSequence,
    deduplicate_sequences,
    load_id_digests,
)
from forgetlab.services.importing.exclusions import apply_exclusions
from forgetlab.services.importing.persistence import save_import
from forgetlab.services.importing.preview import PREVIEW_ROW_COUNT
from forgetlab.services.importing.report import ImportReport
from forgetlab.services.importing.study_builder import build_study
from forgetlab.services.studies import fetch_study, has_study
from forgetlab.store.database import begin_read
from forgetlab.study.spec import Study
from forgetlab.tasks.word_pool import load_nouns
from forgetlab.trials.scoring import Scorer

MAX_FILTER_CHOICES = 200
"""The maximum number of a column's values that `survey_files` returns."""
FRAME_SOURCE = "The data frame (its header is row 1)"
"""Replaces a file's name in messages about a data frame."""

type NamedFile = tuple[str, bytes]
"""A file's name and content."""


@dataclass(frozen=True)
class FileSurvey:
    """What a user needs to choose a ColumnMapping."""

    values_by_column: dict[str, list[str]]
    """Each column's most frequent values."""
    first_rows: pd.DataFrame
    notes: list[str]
    """One sentence for each sheet, header row or nested path that was guessed."""
    skipped_files: dict[str, str]
    sheet_names: list[str]
    """The values that the option `sheet` can take."""


@dataclass(frozen=True)
class ParsedImport:
    """The validated contents of an import, before they are compared with the store."""

    study: Study
    sequences: list[ImportedSequence]
    batch: ImportBatch


def _count_values(table: pd.DataFrame) -> Iterator[dict[str, int]]:
    """Yield the counts of each column's most frequent values."""
    if len(table) <= MAX_FILTER_CHOICES:  # In a short table, the overhead of pandas for each column would dominate.
        for _, *cells in zip(table.columns, *iterate_text_rows(table), strict=True):
            yield Counter(cells)
        return
    for _, column in table.items():  # noqa: PERF102  DataFrame.values is no iterator of columns.
        value_counts = to_text_cells(column).value_counts(sort=False).nlargest(MAX_FILTER_CHOICES)
        yield {str(value): count for value, count in value_counts.items()}


def survey_files(
    files: Sequence[tables.Source], sheet: str = "", header_row: int | None = None, encoding: str = ""
) -> FileSurvey:
    expected_columns = [[name] for name in get_default_columns("trials")]
    sources = tables.read_sources(files, expected_columns, sheet=sheet, header_row=header_row, encoding=encoding)
    sheets = [source_sheet.sheet for source_sheet in sources.sheets]
    counts_by_column: dict[str, Counter[str]] = defaultdict(Counter)
    for source_sheet in sheets:
        for name, counts in zip(source_sheet.table.columns, _count_values(source_sheet.table), strict=True):
            counts_by_column[str(name)].update(counts)
    values_by_column = {
        name: [value for value, _ in counts.most_common(MAX_FILTER_CHOICES)]
        for name, counts in counts_by_column.items()
    }
    head = sheets[0].table.head(PREVIEW_ROW_COUNT)
    first_rows = pd.DataFrame(list(iterate_text_rows(head)), head.index, list(map(str, head.columns)), object)
    sheet_names = dict.fromkeys([*(source_sheet.name, *source_sheet.alternatives) for source_sheet in sheets])
    return FileSurvey(
        values_by_column,
        first_rows.loc[:, ~first_rows.columns.duplicated()],
        sources.notes,
        sources.skipped_files,
        list(filter(None, sheet_names)),
    )


def _create_scorer(study: Study, *, is_stored: bool) -> Scorer:
    """With `is_stored`, use the scoring settings of the stored study of that name, if there is one."""
    if is_stored:
        with begin_read() as connection:
            if has_study(connection, study.name):
                stored = fetch_study(connection, study.name)
                return study.replace_settings(scoring=stored.study.scoring).create_scorer(
                    study.task[0].label, stored.words
                )
    return study.create_scorer(study.task[0].label, load_nouns())


def _describe_unmatched_filters(mapping: ColumnMapping, sheets: Sequence[tables.SourceSheet]) -> Iterator[str]:
    """Yield a note for each filter value that no row has, since a typo would silently select the wrong rows."""
    for row_filter in parse_row_filters(mapping.where + mapping.study_rows):
        columns = (
            to_text_cells(sheet.table[find_column(sheet.table, row_filter.column)])
            for _, sheet in sheets
            if has_column(sheet.table, row_filter.column)
        )
        distinct_values = pd.Series(list(dict.fromkeys([*cells.unique() for cells in columns])), dtype="str")
        for value in filter(None, row_filter.values):
            if not match_cells(distinct_values, [value]).any():
                examples = ", ".join(text[:30] for text in distinct_values[distinct_values != ""].head(8))
                if len(distinct_values) > 9:
                    examples += ", …"
                yield f"No row of {row_filter.column} holds {value!r}; it has {examples or 'nothing'}."


def _describe_skipped_rows(report: ImportReport, mapping: ColumnMapping) -> str:
    """Return the audit log's note on skipped rows. It is published in the report, so it contains no participant id."""
    id_filter_reasons = {
        row_filter.describe_rejection()
        for row_filter in parse_row_filters(mapping.where)
        if normalize_header(row_filter.column) == normalize_header(mapping.participant)
    }
    reasons = (
        f"{count:,} where {'the id was filtered' if reason in id_filter_reasons else reason}"
        for reason, count in report.skipped_counts.items()
    )
    return f"rows left out, of {report.read:,}: {'; '.join(reasons) or 'none'}"


def _serialize_frame(frame: pd.DataFrame) -> NamedFile:
    """Return `frame` as a CSV file in UTF-8. Named levels of the index become columns."""
    if frame.columns.nlevels > 1:
        raise UserError(f"The data frame has {frame.columns.nlevels} levels of column names; flatten them to one.")
    index_levels = [level for level in frame.index.names if level not in (None, tables.ROW_INDEX_NAME, *frame.columns)]
    if index_levels:
        frame = frame.reset_index(index_levels)
    return FRAME_SOURCE, frame.to_csv(index=False).encode()


def import_frame(frame: pd.DataFrame, name: str | None, mapping: ColumnMapping, *, store: bool = True) -> ImportReport:
    """Import `frame` as `import_files` imports the same table saved as CSV, so that neither duplicates the other."""
    return import_files([_serialize_frame(frame)], name, mapping, store=store, encoding="utf-8")


def parse_frame(frame: pd.DataFrame, mapping: ColumnMapping) -> ParsedImport:
    """Parse `frame` for a new study, without using the store."""
    return _parse_files([_serialize_frame(frame)], None, mapping, "utf-8")


def _parse_files(
    files: Sequence[tables.Source], name: str | None, mapping: ColumnMapping, encoding: str
) -> ParsedImport:
    column_names = [*mapping.list_columns(), *get_default_columns(mapping.task).values()]
    sources = tables.read_sources(
        files,
        [[column_name] for column_name in column_names],
        sheet=mapping.sheet,
        header_row=mapping.header_row,
        encoding=encoding,
        require_unicode=mapping.has_replayed_text,
    )
    sheets = sources.sheets
    header = list(dict.fromkeys([*sheet.table.columns for _, sheet in sheets]))
    mapping, guessed_columns = complete_mapping(mapping, header)
    study = build_study("new" if name is None else name, mapping)
    report = ImportReport(guessed_columns=guessed_columns, skipped_files=sources.skipped_files, notes=[*sources.notes])
    scorer = _create_scorer(study, is_stored=name is not None)
    batch = ImportBatch(study.task[0], mapping, report, scorer, set() if name is None else load_id_digests(study.name))
    filter_notes = list(_describe_unmatched_filters(mapping, sheets))
    report.notes += filter_notes
    for source, sheet in sheets:
        try:
            batch.add_sheet(source, sheet)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None

    sequences = apply_exclusions(list(batch.sequences.values()))
    if not any(sequence.count_probes() for sequence in sequences):
        reasons = [f"In {format_count(count, 'row')}, {reason}." for reason, count in report.skipped_counts.items()]
        raise UserError(" ".join(["No row is left with a response to import.", *reasons, *filter_notes]))
    batch.validate_sequences()
    if mapping.task == "trials":
        if not batch.has_lags and not mapping.delay_s:
            report.notes.append("No row has a lag or a delay, so no curve can be fitted.")
        report.notes.append(study.task[0].no_replay_reason.replace("--task", format_option_name("task")))
    elif mapping.task not in (*DRIFT_TASKS, "custom") and not batch.has_lags:
        raise UserError("No test has an earlier row that showed its item; import the rows that were studied too.")
    return ParsedImport(study, sequences, batch)


def import_files(
    files: Sequence[tables.Source], name: str | None, mapping: ColumnMapping, *, store: bool = True, encoding: str = ""
) -> ImportReport:
    """Create the study `name` if it is missing, and add the sequences that it lacks, in one transaction.

    If `store` is false, only report what would be added. If `name` is None, report that for a new study.
    Files with stimuli to replay must be Unicode, or be in `encoding`.
    """
    report = _import_sequences(_parse_files(files, name, mapping, encoding), name, store=store)
    if store and name is not None and report.rows:
        # So that the first analysis is fast. The import is committed, and an analysis would retry after a failure.
        with suppress(UserError):
            update_study_segments(name)
    return report


def _import_sequences(parsed: ParsedImport, name: str | None, *, store: bool) -> ImportReport:
    study, sequences, batch = parsed.study, parsed.sequences, parsed.batch
    report, mapping = batch.report, batch.mapping
    if name is None:
        result = DeduplicationResult(sequences)
    elif store:
        result = save_import(
            study,
            sequences,
            withdrawn_ids=batch.withdrawn_ids,
            audit_note=_describe_skipped_rows(report, mapping),
            share_scripts=mapping.task != "trials",
        )
    else:
        result = deduplicate_sequences(study, sequences)
    report.add_result(result, is_scored=mapping.task not in DRIFT_TASKS)
    report.preview = pd.DataFrame(batch.preview_rows).replace("", None).dropna(axis=1, how="all").convert_dtypes()
    return report

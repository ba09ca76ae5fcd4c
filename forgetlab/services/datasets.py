"""Loading a public data set as a study of the same name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

lazy import filelock

from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS, Dataset, get_dataset
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.services.studies import fetch_study, has_study, insert_study
from forgetlab.store import imports as import_store
from forgetlab.store import studies as study_store
from forgetlab.store.database import Connection, begin_read, begin_write
from forgetlab.study.spec import Study
lazy from forgetlab.datasets.files import fetch_dataset_files
lazy from forgetlab.datasets.trial_rows import read_trial_table
lazy from forgetlab.services.importing.column_mapping import ColumnMapping
lazy from forgetlab.services.importing.persistence import insert_imported_study
lazy from forgetlab.services.importing.pipeline import ParsedImport, parse_frame

LOAD_STEP_COUNT = 3
"""Getting the files, converting their trials, and storing them."""


def _list_study_names(dataset: Dataset) -> Sequence[str]:
    return [dataset.name, *filter(None, [dataset.generated_study_name])]


def _is_dataset_study(connection: Connection, study_name: str, dataset: Dataset) -> bool:
    return has_study(connection, study_name) and fetch_study(connection, study_name).study.dataset == dataset.name


def _list_missing_studies(connection: Connection, dataset: Dataset) -> list[str]:
    """Return the names of the data set's studies that are not stored. Raise UserError if a user's study has one."""
    names = [name for name in _list_study_names(dataset) if not _is_dataset_study(connection, name, dataset)]
    for name in names:
        if has_study(connection, name):
            raise UserError(
                f"Cannot load the data set {dataset.name}, since a study of your own is named {name!r}. That study "
                "is unchanged. Delete it if you no longer need it, or load the data set in another FORGETLAB_HOME."
            )
    return names


def is_dataset_loaded(name: str) -> bool:
    """Return whether the data set's study, and its generated companion if it has one, are stored."""
    dataset = get_dataset(name)
    with begin_read() as connection:
        return all(_is_dataset_study(connection, study_name, dataset) for study_name in _list_study_names(dataset))


def list_loaded_datasets() -> list[str]:
    return [name for name in DATASETS if is_dataset_loaded(name)]


def list_dataset_participants(name: str) -> list[int]:
    """Return the values of the responses' column `participant` in the fixed order: the k-th has script k."""
    dataset = get_dataset(name)
    with begin_read() as connection:
        if not _is_dataset_study(connection, dataset.name, dataset):
            raise UserError(f"The data set {dataset.name} is not loaded; load it first.")
        return import_store.list_participant_ids(connection, fetch_study(connection, dataset.name).id)


def _parse_dataset(dataset: Dataset, on_progress: ProgressCallback) -> ParsedImport:
    def report_download(byte_count: int) -> None:
        on_progress(Progress(0, LOAD_STEP_COUNT, f"Downloading {dataset.name}: {byte_count / 1e6:,.1f} MB"))

    on_progress(Progress(0, LOAD_STEP_COUNT, f"Getting the files of {dataset.name}"))
    contents = fetch_dataset_files(dataset, report_download)
    on_progress(Progress(1, LOAD_STEP_COUNT, f"Converting the trials of {dataset.name}"))
    table = read_trial_table(dataset, contents)
    return parse_frame(table.rows, ColumnMapping.model_validate(dict(table.options)))


def _insert_generated_study(connection: Connection, dataset: Dataset) -> None:
    """It is closed, since it is for models."""
    settings = {"name": dataset.generated_study_name, "title": dataset.title, "dataset": dataset.name}
    study = Study.model_validate(settings | {"task": [dict(dataset.generated_task or {})]})
    insert_study(connection, study, from_file=False)
    study_store.update_study(connection, fetch_study(connection, study.name).id, status="closed")


def _store_missing_studies(dataset: Dataset, on_progress: ProgressCallback) -> None:
    with begin_read() as connection:
        missing_names = _list_missing_studies(connection, dataset)
    if not missing_names:
        return
    parsed = _parse_dataset(dataset, on_progress) if dataset.name in missing_names else None
    on_progress(Progress(2, LOAD_STEP_COUNT, f"Storing {dataset.name}"))
    with begin_write() as connection:
        missing_names = _list_missing_studies(connection, dataset)
        if dataset.generated_study_name in missing_names:
            _insert_generated_study(connection, dataset)
        if parsed and dataset.name in missing_names:
            study = parsed.study.replace_settings(name=dataset.name, title=dataset.title, dataset=dataset.name)
            insert_imported_study(connection, study, parsed.sequences, audit_note=f"from {dataset.url}")


@contextmanager
def _lock_source(dataset: Dataset, on_progress: ProgressCallback) -> Iterator[None]:
    """Hold the file lock of the data set's source, since one download serves all of that source's data sets."""
    lock_path = load_config().get_home_path(f"dataset-{dataset.source.directory}.lock")
    lock = filelock.FileLock(lock_path)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        on_progress(Progress(0, LOAD_STEP_COUNT, f"Waiting for another process that reads {dataset.repository}"))
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"Cannot create {lock_path}: {error.strerror}. Free some disk space, or set FORGETLAB_HOME to a writable "
            "directory."
        ) from None
    try:
        yield
    finally:
        lock.release()


def load_dataset_study(name: str, on_progress: ProgressCallback | None = None) -> str:
    """Store the data set `name` as a study, unless it is already loaded, and return the study's name.

    The study and its generated companion are stored in one transaction. Each script belongs to one participant, and
    script k to the k-th in the fixed order. Neither study has a model, so loading gives the worker no work.
    """
    dataset = get_dataset(name)
    report_progress = on_progress or (lambda _: None)
    if is_dataset_loaded(dataset.name):
        return dataset.name
    with _lock_source(dataset, report_progress):
        _store_missing_studies(dataset, report_progress)
    report_progress(Progress(LOAD_STEP_COUNT, LOAD_STEP_COUNT, f"Loaded {dataset.name}"))
    return dataset.name


def load_dataset_studies(names: Sequence[str], on_progress: ProgressCallback) -> None:
    """Load each of `names` in order, with progress over all of them. If one fails, the earlier ones stay loaded."""

    def report_progress(index: int, progress: Progress) -> None:
        on_progress(
            Progress(index * LOAD_STEP_COUNT + progress.completed, len(names) * LOAD_STEP_COUNT, progress.activity)
        )

    for index, name in enumerate(names):
        load_dataset_study(name, partial(report_progress, index))

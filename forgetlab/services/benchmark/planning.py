"""What a benchmark request asks for: its data sets, their sizes, and an entry for each run and its perfect reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from forgetlab.core.errors import StoreUnavailableError, UserError
from forgetlab.datasets.catalog import DATASETS, Dataset, get_dataset
from forgetlab.services.benchmark.entries import Entry, build_entries, list_study_names
from forgetlab.services.datasets import load_dataset_study
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.services.studies import get_study
from forgetlab.study.sweeps import ModelSweep

DEFAULT_MEMORY = "full"
DEFAULT_SIZES = frozendict(dict.fromkeys(DATASETS, 6))
"""The number of people whose scripts a model takes. A change gives the data set a new benchmark_version."""


@dataclass(frozen=True)
class BenchmarkRequest:
    sweeps: Sequence[ModelSweep]
    """A sweep that states no memory gets DEFAULT_MEMORY. Its `scripts` and `script_limit` are ignored."""
    datasets: Sequence[str] = ()
    """All data sets, if empty."""
    participant_count: int | None = None
    """DEFAULT_SIZES, if None."""


@dataclass(frozen=True)
class DatasetError:
    dataset: str
    message: str


@dataclass(frozen=True)
class BenchmarkPlan:
    entries: list[Entry]
    """In order of data set, with each model before the readers."""
    errors: list[DatasetError]
    """Of the data sets that have no entries."""


def format_errors(errors: Iterable[DatasetError]) -> list[str]:
    """Return one line for each distinct message, which names its data sets."""
    datasets_by_message: dict[str, dict[str, None]] = {}
    for error in errors:
        datasets_by_message.setdefault(error.message, {})[error.dataset] = None
    return [
        message if len(datasets) == len(DATASETS) else f"{', '.join(datasets)}: {message}"
        for message, datasets in datasets_by_message.items()
    ]


def select_datasets(names: Iterable[str]) -> list[Dataset]:
    """Return the named data sets in the catalogue's order, or all of them if there is no name."""
    selected_names = {get_dataset(name).name for name in names}
    return [dataset for dataset in DATASETS.values() if dataset.name in selected_names or not selected_names]


def add_default_size_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Add an entry of the default size for each larger one, whose runs include those scripts."""
    default_entries = [
        *build_entries(entry.dataset, entry.sweep, DEFAULT_SIZES[entry.dataset.name])
        for entry in entries
        if entry.size > DEFAULT_SIZES[entry.dataset.name]
    ]
    return list(
        {(entry.dataset, entry.subject_key, entry.size): entry for entry in (*default_entries, *entries)}.values()
    )


def _validate_request(request: BenchmarkRequest) -> None:
    if not request.sweeps:
        raise UserError("The benchmark needs a model; name one, such as builtin:perfect-reader.")
    count = request.participant_count
    if count is not None and (isinstance(count, bool) or not isinstance(count, Integral) or count < 1):
        raise UserError(f"participants must be an integer of at least 1; got {count!r}.")


def _list_dataset_entries(request: BenchmarkRequest, dataset: Dataset) -> list[Entry]:
    size = int(request.participant_count or DEFAULT_SIZES[dataset.name])
    sweeps = [
        sweep if "memory" in sweep.model_fields_set else sweep.model_copy(update={"memory": (DEFAULT_MEMORY,)})
        for sweep in request.sweeps
    ]
    entries = [*build_entries(dataset, sweep, size) for sweep in sweeps]
    entries += [entry.build_reader_entry() for entry in entries]
    for study_name in list_study_names(dataset):
        study = get_study(study_name).study
        for entry in entries:
            entry.build_run_spec(study)  # Validates the wording.
    return list({entry.subject_key: entry for entry in entries}.values())


def plan_benchmark(request: BenchmarkRequest, on_progress: ProgressCallback | None = None) -> BenchmarkPlan:
    """Load the data sets that are missing. Skip one that fails, and raise UserError if all do."""
    _validate_request(request)
    datasets = select_datasets(request.datasets)
    entries: list[Entry] = []
    errors = []
    for index, dataset in enumerate(datasets):

        def report_loading(progress: Progress, completed: int = index) -> None:
            if on_progress:
                on_progress(replace(progress, completed=completed, total=len(datasets)))

        try:
            load_dataset_study(dataset.name, report_loading)
            entries += _list_dataset_entries(request, dataset)
        except StoreUnavailableError:
            raise
        except UserError as error:
            errors.append(DatasetError(dataset.name, str(error)))
    if not entries:
        raise UserError("\n".join(format_errors(errors)))
    return BenchmarkPlan(entries, errors)

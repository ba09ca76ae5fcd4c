"""Getting a data set's verified files: from FORGETLAB_DATASETS if it is set, and else from the cache or GitHub."""

import zipfile
import zlib
from pathlib import Path

from forgetlab.core.atomic_write import write_atomically
from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError, get_first_line
from forgetlab.datasets.catalog import Dataset
from forgetlab.datasets.contents import MAX_FILE_BYTES, FileContents, describe_mismatch, normalize_content
from forgetlab.datasets.github import DownloadCallback, DownloadError, download_datasets


def _read_checkout(dataset: Dataset, datasets_directory: Path) -> FileContents:
    checkout, files = datasets_directory / "public" / dataset.source.directory, dataset.files
    contents = {}
    try:
        for path in (checkout / files.directory).iterdir():
            repository_path = f"{files.directory}/{path.name}"
            if files.has_path(repository_path):
                with path.open("rb") as file:
                    contents[repository_path] = normalize_content(files, file.read(MAX_FILE_BYTES))
        reason = describe_mismatch(files, contents)
    except OSError as error:
        reason = f"{checkout / files.directory} is unreadable ({error.strerror})"
    if reason:
        raise UserError(
            f"Cannot load {dataset.name} from FORGETLAB_DATASETS: {reason}. Put an unchanged checkout of "
            f"{dataset.url} at {checkout}, or unset FORGETLAB_DATASETS to download it."
        )
    return contents


def _get_cache_path(dataset: Dataset) -> Path:
    return load_config().get_home_path("datasets") / dataset.source.directory / f"{dataset.name}.zip"


def _read_cache(dataset: Dataset) -> FileContents | None:
    """Return None if the cache is missing, corrupt, or of another commit."""
    try:
        with zipfile.ZipFile(_get_cache_path(dataset)) as archive:
            contents = {path: archive.read(path) for path in archive.namelist()}
    except OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error:
        return None
    return None if describe_mismatch(dataset.files, contents) else contents


def _write_cache(dataset: Dataset, contents: FileContents) -> None:
    cache_path = _get_cache_path(dataset)
    try:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with (
            write_atomically(cache_path) as temporary_path,
            zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for path, content in contents.items():
                archive.writestr(path, content)
    except (OSError, UserError) as error:
        raise UserError(
            f"Cannot cache the data set {dataset.name}: {get_first_line(error)}. Free some disk space, or set "
            "FORGETLAB_HOME to a writable directory, and try again."
        ) from None


def _download_to_cache(dataset: Dataset, on_download: DownloadCallback) -> FileContents:
    """Cache every data set of the download that passes verification, and return the files of `dataset`."""
    try:
        contents_by_dataset = download_datasets(dataset, on_download)
        if reason := describe_mismatch(dataset.files, contents_by_dataset[dataset]):
            raise DownloadError(f"the reply is cut off or corrupt, since {reason}. Try again.")
    except DownloadError as error:
        raise UserError(
            f"Cannot download the data set {dataset.name}: {error} Or put a checkout of {dataset.url} at "
            f"DIRECTORY/public/{dataset.source.directory}, and set FORGETLAB_DATASETS to DIRECTORY."
        ) from None
    for downloaded_dataset, contents in contents_by_dataset.items():
        if not describe_mismatch(downloaded_dataset.files, contents):
            _write_cache(downloaded_dataset, contents)
    return contents_by_dataset[dataset]


def fetch_dataset_files(dataset: Dataset, on_download: DownloadCallback) -> FileContents:
    """Return the verified files of `dataset`. If FORGETLAB_DATASETS is set, nothing is downloaded or cached."""
    if directory := load_config().datasets:
        return _read_checkout(dataset, directory.expanduser())
    return _read_cache(dataset) or _download_to_cache(dataset, on_download)

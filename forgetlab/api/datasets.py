"""Public data sets of human trials."""

import sys

import pandas as pd

from forgetlab.api.messages import translate_errors
from forgetlab.api.study import Study
from forgetlab.core.errors import UserError
from forgetlab.reports.datasets import build_dataset_table, describe_loaded_dataset
from forgetlab.reports.progress import show_progress
from forgetlab.services.datasets import is_dataset_loaded, load_dataset_study


@translate_errors()
def load_dataset(name: str, *, progress: bool = True) -> Study:
    """Return a public data set as a study of the same name, as `forgetlab dataset load` does.

    The first call downloads and verifies its files, or reads them from FORGETLAB_DATASETS, and prints its citation and
    licence to stderr. Later calls return the stored study.

    Args:
        name: A name from `list_datasets`, such as "hopper-cued-recall".
        progress: Whether to show a progress bar in a terminal or a notebook.

    Returns:
        The study, with its people, factors and stimuli.

    Raises:
        UserError: If the name is unknown, the files are unavailable or differ from the pinned commit's, or a study of
            your own has that name. Nothing is stored then.

    Example:
        >>> responses = forgetlab.load_dataset("hopper-cued-recall").load_responses()
    """
    if not isinstance(name, str):
        raise UserError(f"name must be one data set's name as a string; got {name!r}.")
    if not is_dataset_loaded(name):
        with show_progress(enabled=progress) as on_progress:
            load_dataset_study(name, on_progress)
        print(describe_loaded_dataset(name), file=sys.stderr)
    return Study(name)


@translate_errors()
def list_datasets() -> pd.DataFrame:
    """List the public data sets, without downloading any.

    Returns:
        One row for each, with `name`, `title`, `participant_count`, `is_loaded`, `description`, `citation`, `licence`
        and the `url` of its files.

    Example:
        >>> studies = [forgetlab.load_dataset(name) for name in forgetlab.list_datasets()["name"]]
    """
    return build_dataset_table()

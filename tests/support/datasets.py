"""Public data sets for tests. Each is parsed once in a test process, and stored anew in each test's own store."""

from unittest.mock import patch

import forgetlab
from forgetlab.core.config import Config
from forgetlab.datasets import files
from forgetlab.services import datasets

_parse_dataset = datasets._parse_dataset
_parsed_by_name = {}


def parse_dataset_once(dataset, on_progress):
    if dataset.name not in _parsed_by_name:
        _parsed_by_name[dataset.name] = _parse_dataset(dataset, on_progress)
    return _parsed_by_name[dataset.name]


def load_test_dataset(shared, name):
    """Load the data set `name` from the fixture `shared` into the current store, and return its `forgetlab.Study`."""
    with (
        patch.object(files, "load_config", lambda: Config(datasets=shared)),
        patch.object(datasets, "_parse_dataset", parse_dataset_once),
    ):
        return forgetlab.open_study(datasets.load_dataset_study(name))

"""The list of public data sets, and the description of a loaded one."""

import pandas as pd

from forgetlab.datasets.catalog import DATASETS, get_dataset
from forgetlab.services.datasets import list_loaded_datasets


def build_dataset_table() -> pd.DataFrame:
    loaded_names = list_loaded_datasets()
    return pd.DataFrame(
        {
            "name": dataset.name,
            "title": dataset.title,
            "participant_count": dataset.participant_count,
            "is_loaded": dataset.name in loaded_names,
            "description": dataset.description,
            "citation": dataset.citation,
            "licence": dataset.licence,
            "url": dataset.url,
        }
        for dataset in DATASETS.values()
    )


def describe_loaded_dataset(name: str) -> str:
    dataset = get_dataset(name)
    summary = f"The study {dataset.name} has the trials of {dataset.participant_count} people."
    if dataset.generated_study_name:
        summary += f" The study {dataset.generated_study_name} generates scripts for models by the same procedure."
    return f"{summary}\n{dataset.source.format_attribution()}"

"""The commands that list and load public data sets."""

from typing import Annotated

import typer

from forgetlab.cli.options import AsJson
lazy from forgetlab.cli.output import print_json
lazy from forgetlab.datasets.catalog import DATASETS, get_dataset
lazy from forgetlab.reports.datasets import build_dataset_table, describe_loaded_dataset
lazy from forgetlab.reports.progress import show_progress
lazy from forgetlab.services.datasets import list_loaded_datasets, load_dataset_study

commands = typer.Typer(help="List and load public data sets of human trials.", no_args_is_help=True)


@commands.command("list")
def print_datasets(as_json: AsJson = False) -> None:
    """List the data sets, with their citations and licences."""
    if as_json:
        print_json(build_dataset_table())
        return
    loaded_names = list_loaded_datasets()
    name_width = max(map(len, DATASETS))
    for source in dict.fromkeys(dataset.source for dataset in DATASETS.values()):
        for dataset in DATASETS.values():
            if dataset.source == source:
                state = "loaded" if dataset.name in loaded_names else "not loaded"
                print(f"{dataset.name:{name_width}}  {dataset.participant_count:3} people  {state:10}  {dataset.title}")
        print(source.format_attribution(), end="\n\n")


@commands.command("load")
def load_datasets(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Names from `forgetlab dataset list`.")],
) -> None:
    """Make each data set a study of the same name. Its files are downloaded once, unless FORGETLAB_DATASETS is set."""
    for dataset in dict.fromkeys([get_dataset(name) for name in names]):
        with show_progress() as on_progress:
            load_dataset_study(dataset.name, on_progress)
        print(describe_loaded_dataset(dataset.name), end="\n\n")

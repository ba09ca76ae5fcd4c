"""The command line. Commands take standard types and import lazily, which keeps --help fast."""

import os
import sys

import typer

from forgetlab.cli import (
    analysis,
    benchmark,
    data,
    datasets,
    experiments,
    fair_test,
    imports,
    participants,
    plugins,
    runs,
    server,
    studies,
    tuning,
)
from forgetlab.core.errors import UserError

app = typer.Typer(
    help="Compare how people and language models forget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(server.commands)
app.add_typer(studies.commands, name="study")
app.add_typer(datasets.commands, name="dataset")
for module in (participants, imports, runs, tuning, benchmark, fair_test, analysis, data, experiments, plugins):
    app.add_typer(module.commands)


def main() -> None:
    # Arrow's own allocator reserves address space by the gigabyte, which counts against `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        app(prog_name="forgetlab")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(1)

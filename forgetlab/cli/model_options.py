"""The options and steps that `run` and `benchmark` share: describing a model, confirming its cost, and stopping."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, TextIO

import typer

from forgetlab.cli.options import confirm_charges, select_settings
from forgetlab.core.errors import UserError
lazy from forgetlab.services.cost_estimation import CostEstimate
lazy from forgetlab.services.runs import build_model_sweeps
lazy from forgetlab.study.sweeps import ModelSweep

INTERRUPTED_EXIT_CODE = 130

Memories = Annotated[list[str] | None, typer.Option(metavar="M", help="With --model: one run for each.")]
Wordings = Annotated[list[str] | None, typer.Option(metavar="W", help="With --model: one run for each.")]
Seeds = Annotated[list[int] | None, typer.Option(metavar="S", help="With --model: one run for each.")]
Chat = Annotated[bool | None, typer.Option("--chat", help="With --model: use its chat template.")]
Server = Annotated[str | None, typer.Option(metavar="URL", help="With --model: an OpenAI-compatible API.")]
KeyVariable = Annotated[
    str | None, typer.Option(metavar="NAME", help="With --server: the environment variable that holds its key.")
]
Temperature = Annotated[float | None, typer.Option(help="With --model: sample answers, if above 0.")]
MaxTokens = Annotated[int | None, typer.Option(help="With --model: limit a reply, thinking included.")]
Cluster = Annotated[str, typer.Option(metavar="ADDRESS", help="Evaluate on this Dask scheduler's workers.")]


def build_option_sweeps(context: typer.Context) -> list[ModelSweep]:
    """Return a sweep for each --model, with the options that are keys of `[[model]]`, except --scripts."""
    settings = {
        name: value for name, value in select_settings(context, ModelSweep).items() if name not in {"name", "scripts"}
    }
    model_names = context.params["model"] or []
    if settings and not model_names:
        flag = next(iter(settings)).replace("_", "-")
        raise UserError(f"--{flag} describes a model to add, so give --model NAME too.")
    return build_model_sweeps(model_names, **settings)


def confirm_cost(cost: CostEstimate, *, is_accepted: bool) -> None:
    if cost.server_cost:
        confirm_charges(is_accepted=is_accepted, is_repetition=bool(cost.replaced_server_runs))


@contextmanager
def exit_on_interrupt(stream: TextIO | None = None) -> Iterator[None]:
    """On Ctrl+C, tell `stream`, or else standard output, how to resume, and end the process."""
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Finished scripts are stored, and the same command resumes.", file=stream, flush=True)
        os._exit(INTERRUPTED_EXIT_CODE)  # A normal exit would wait for pending requests to a stalled server.

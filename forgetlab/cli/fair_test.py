"""The command that compares tuned memories at equal prompt tokens."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from forgetlab.cli.model_options import (
    Chat,
    Cluster,
    KeyVariable,
    MaxTokens,
    Seeds,
    Server,
    Temperature,
    Wordings,
    build_option_sweeps,
    confirm_cost,
    exit_on_interrupt,
)
from forgetlab.cli.options import AcceptCharges, AsJson, ExtraBody, SystemPrompt, ThinkingMode
from forgetlab.core.errors import UserError
lazy from forgetlab.cli.output import LINE_WIDTH, print_json, print_sections
lazy from forgetlab.reports.fair_test import build_fair_test_sections, describe_method
lazy from forgetlab.reports.progress import show_progress
lazy from forgetlab.services.fair_test.execution import estimate_fair_test, execute_fair_test, plan_fair_test
lazy from forgetlab.study.fair_test import load_design, read_example_design

commands = typer.Typer()


@commands.command("fair-test")
def run_fair_test(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="A design in TOML. By default, the example.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The model to test. builtin:perfect-reader is a baseline.")
    ] = None,
    scripts: Annotated[
        int | None, typer.Option(min=1, max=100_000, metavar="N", help="Held-out scripts of each task.")
    ] = None,
    primary: Annotated[bool, typer.Option("--primary", help="Evaluate only the primary contrast.")] = False,
    example: Annotated[bool, typer.Option("--example", help="Print the example's design, to save and change.")] = False,
    wording: Wordings = None,
    seed: Seeds = None,
    chat: Chat = None,
    server: Server = None,
    key_variable: KeyVariable = None,
    system_prompt: SystemPrompt = None,
    temperature: Temperature = None,
    max_tokens: MaxTokens = None,
    thinking: ThinkingMode = None,
    extra_body: ExtraBody = None,
    cluster: Cluster = "",
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Tune the memories and print the cost, but evaluate nothing.")
    ] = False,
    yes: AcceptCharges = False,
    as_json: AsJson = False,
) -> None:
    """Test whether PMP or another memory beats a window at equal prompt tokens, each tuned on separate scripts.

    Ctrl+C loses only the current script, and the same command resumes.
    """
    if example:
        print(read_example_design(), end="")
        return
    design, sweeps = load_design(file), build_option_sweeps(context)
    with exit_on_interrupt(sys.stderr):
        with show_progress() as on_progress:
            plan = plan_fair_test(design, sweeps, scripts, primary_only=primary, on_progress=on_progress)
        cost = estimate_fair_test(plan)
        cost_text = str(cost) if cost.scripts else "Every script is evaluated already."
        print(cost_text, file=sys.stdout if estimate else sys.stderr, flush=True)
        if estimate:
            return
        confirm_cost(cost, is_accepted=yes)
        with show_progress() as on_progress:
            outcome = execute_fair_test(plan, on_progress=on_progress, cluster=cluster)
    if as_json:
        print_json(outcome.contrasts)
    else:
        print_sections(build_fair_test_sections(design, outcome.contrasts))
        print(textwrap.fill(describe_method(design), LINE_WIDTH))
    if outcome.errors:
        raise UserError("\n".join(outcome.errors))

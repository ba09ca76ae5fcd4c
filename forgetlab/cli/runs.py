"""Commands that evaluate models on a study's scripts."""

from collections.abc import Sequence
from typing import Annotated

import typer

from forgetlab.cli.model_options import (
    Chat,
    Cluster,
    KeyVariable,
    MaxTokens,
    Memories,
    Seeds,
    Server,
    Temperature,
    Wordings,
    build_option_sweeps,
    confirm_cost,
    exit_on_interrupt,
)
from forgetlab.cli.options import (
    AcceptCharges,
    EstimateOnly,
    ExtraBody,
    StudyName,
    SystemPrompt,
    ThinkingMode,
)
from forgetlab.core.errors import UserError
from forgetlab.core.formatting import format_count
lazy from forgetlab.reports.progress import show_progress
lazy from forgetlab.services.runs import estimate_runs, run_study
lazy from forgetlab.study.sweeps import ModelSweep

commands = typer.Typer()


def evaluate_sweeps(
    name: str, sweeps: Sequence[ModelSweep], script_count: int | None = None, cluster: str = ""
) -> None:
    with exit_on_interrupt(), show_progress() as on_progress:
        outcome = run_study(name, sweeps, script_count, cluster=cluster, on_progress=on_progress)
    if outcome.evaluated_count:
        print(f"Evaluated {format_count(outcome.evaluated_count, 'script')}.")
    if message := outcome.describe_other_runs(f"forgetlab run {name}"):
        print(message)
    if outcome.errors:
        raise UserError("\n".join(outcome.errors))


@commands.command("run")
def run_models(
    context: typer.Context,
    name: StudyName,
    scripts: Annotated[int | None, typer.Option(min=1, max=100_000, help="Evaluate the first N scripts.")] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Add and evaluate only this model. builtin:perfect-reader is a baseline."),
    ] = None,
    memory: Memories = None,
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
    estimate: EstimateOnly = False,
    yes: AcceptCharges = False,
) -> None:
    """Evaluate the study's models on the missing scripts: every participant's, or the first N.

    Ctrl+C loses only the current script, and the same command resumes.
    """
    sweeps = build_option_sweeps(context)
    cost = estimate_runs(name, sweeps, scripts)
    print(cost, flush=True)
    if not cost.scripts:
        print("To evaluate scripts ahead of participants, give --scripts N.")
    if not estimate:
        confirm_cost(cost, is_accepted=yes)
        evaluate_sweeps(name, sweeps, scripts, cluster)

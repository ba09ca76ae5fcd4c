"""The command that scores models against the people of the public data sets."""

import shlex
import sys
from collections.abc import Sequence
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
lazy from forgetlab.cli.output import print_json, print_sections
lazy from forgetlab.reports.benchmark_groups import group_scorecards
lazy from forgetlab.reports.benchmark_terminal import build_ranking_sections, build_subject_sections
lazy from forgetlab.reports.progress import show_progress
lazy from forgetlab.services.benchmark.execution import estimate_benchmark, execute_benchmark
lazy from forgetlab.services.benchmark.planning import BenchmarkRequest
lazy from forgetlab.services.benchmark.reference import (
    list_all_scorecards,
    load_published_scores,
    load_reference_results,
    merge_rows,
    read_results_file,
    update_results_file,
)
lazy from forgetlab.services.benchmark.rows import ScorecardRow
lazy from forgetlab.services.benchmark.scorecards import score_people_beside
lazy from forgetlab.services.benchmark.table import tabulate_scorecards

commands = typer.Typer()

DETAILS_HINT = "For each subject's verdicts and effects, add --details. To score a model, add --model NAME."


def _print_stored_results(dataset_names: Sequence[str], *, has_details: bool) -> None:
    rows = list_all_scorecards(dataset_names)
    print_sections(build_ranking_sections(group_scorecards(row for row in rows if row.is_complete)))
    if has_details:
        print_sections(build_subject_sections(rows, load_published_scores()))
    else:
        print(DETAILS_HINT)


def _print_new_results(rows: Sequence[ScorecardRow]) -> None:
    """Print the tables of `rows`, and then their rankings among the reference results of the same data sets."""
    print_sections(build_subject_sections(rows, load_published_scores()))
    complete_rows = [row for row in rows if row.is_complete]
    datasets = {row.dataset for row in complete_rows}
    reference_rows = [row for row in load_reference_results() if row.dataset in datasets]
    versions = {row.benchmark_version for row in complete_rows}
    print_sections(
        build_ranking_sections(
            scorecard
            for scorecard in group_scorecards(merge_rows(reference_rows, complete_rows))
            if any(row.benchmark_version in versions for row in scorecard.list_reference_rows())
        )
    )


def _raise_errors(errors: Sequence[str]) -> None:
    if errors:
        raise UserError("\n".join(errors))


@commands.command("benchmark")
def run_benchmark(
    context: typer.Context,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The model to score. builtin:perfect-reader is a baseline.")
    ] = None,
    memory: Annotated[
        list[str] | None, typer.Option(metavar="M", help="With --model: one run for each.  [default: full]")
    ] = None,
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="D", help="Only these data sets; `dataset list` names them.")
    ] = None,
    participants: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Take the scripts of N people of each data set.")
    ] = None,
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
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Merge the results, and held-out people's, into this JSON file.")
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Load the data sets and print the cost, but evaluate nothing.")
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Without --model: print each subject's tables below the ranking.")
    ] = False,
    yes: AcceptCharges = False,
    as_json: AsJson = False,
) -> None:
    """Score a model against real people, beside the human ceiling, a constant and the perfect reader.

    Without --model, rank the reference results and your own. Ctrl+C loses only the current script, and the same
    command resumes.
    """
    sweeps = build_option_sweeps(context)
    if not model:
        for name in ("participants", "cluster", "output", "estimate"):
            if context.params[name]:
                raise UserError(f"--{name} applies to a model's evaluation, so give --model NAME too.")
        if as_json:
            print_json(tabulate_scorecards(list_all_scorecards(dataset or ())))
        else:
            _print_stored_results(dataset or (), has_details=details)
        return
    if output:
        read_results_file(output)  # An unusable path must fail before the evaluation, and not after it.
    with exit_on_interrupt(sys.stderr):
        with show_progress() as on_progress:
            cost_estimate = estimate_benchmark(BenchmarkRequest(sweeps, dataset or (), participants), on_progress)
        print(cost_estimate, file=sys.stdout if estimate else sys.stderr, flush=True)
        if estimate:
            _raise_errors(cost_estimate.errors)
            return
        confirm_cost(cost_estimate.cost, is_accepted=yes)
        with show_progress() as on_progress:
            outcome = execute_benchmark(cost_estimate.request, on_progress=on_progress, cluster=cluster)
    if output:  # Before printing, which ends the command if a pipe has been closed.
        rows = [row for row in outcome.rows if row.is_complete]
        update_results_file(output, [*score_people_beside(rows), *rows], shlex.join(["forgetlab", *sys.argv[1:]]))
    if as_json:
        print_json(tabulate_scorecards(outcome.rows))
    else:
        _print_new_results(outcome.rows)
    _raise_errors([*cost_estimate.errors, *outcome.errors])

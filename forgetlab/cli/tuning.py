"""The command that tunes a memory."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from forgetlab.cli.factor_options import ByOption, WhereOption, parse_series_filter, parse_where
from forgetlab.cli.model_options import Cluster, confirm_cost, exit_on_interrupt
from forgetlab.cli.options import AcceptCharges, AsJson, EstimateOnly, show_spec_defaults, split_list
from forgetlab.cli.runs import evaluate_sweeps
from forgetlab.core.errors import UserError
lazy from forgetlab.cli.output import print_json, print_sections
lazy from forgetlab.reports.memory_tuning import build_search_sections
lazy from forgetlab.reports.progress import show_progress
lazy from forgetlab.reports.replies import build_reply_sections
lazy from forgetlab.reports.tuning import build_tuning_sections
lazy from forgetlab.services.memory_tuning.cost import estimate_tuning
lazy from forgetlab.services.memory_tuning.execution import execute_tuning
lazy from forgetlab.services.memory_tuning.planning import list_column_levels
lazy from forgetlab.services.memory_tuning.request import TuningEffort, TuningRequest, build_request
lazy from forgetlab.services.results import SeriesFilter, load_study_results
lazy from forgetlab.services.runs import estimate_runs
lazy from forgetlab.services.search import build_tuning_sweep, list_search_sweeps, resolve_grid
lazy from forgetlab.services.snapshots import pin_snapshot
lazy from forgetlab.services.tuning import select_best_memories
lazy from forgetlab.study.sweeps import TuningGrid

commands = typer.Typer()


def _print_grid_results(name: str, series_filter: SeriesFilter, *, as_json: bool) -> None:
    with pin_snapshot():
        results = load_study_results(name)
        if as_json:
            print_json(select_best_memories(results, series_filter))
            return
        for label, task in results.study.get_tasks_by_label().items():
            tuning_sections = build_tuning_sections(results, task, series_filter)
            print_sections([*build_reply_sections(results, task), *tuning_sections], label)


def _search_memories(request: TuningRequest, cluster: str, *, estimate: bool, yes: bool, as_json: bool) -> None:
    message_stream = sys.stderr if as_json and not estimate else sys.stdout
    cost_estimate = estimate_tuning(request)
    print(cost_estimate, end="\n" if estimate else "\n\n", file=message_stream, flush=True)
    if estimate:
        return
    confirm_cost(cost_estimate.cost, is_accepted=yes)
    with exit_on_interrupt(message_stream), show_progress() as on_progress:
        result = execute_tuning(request, on_progress, cluster=cluster)
    if as_json:
        print_json(result.to_frame())
    else:
        print_sections(build_search_sections(result, has_charts=False))


def _require_one_study(names: Sequence[str]) -> str:
    if len(names) > 1:
        raise UserError(f"A grid tunes one study at a time; got {', '.join(names)}.")
    return names[0]


@commands.command("tune", cls=show_spec_defaults(lambda: [TuningGrid, TuningEffort]))
def tune_memories(
    names: Annotated[
        list[str], typer.Argument(metavar="STUDY...", help="Studies or data sets, which share a setting.")
    ],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The study's first by default. builtin:perfect-reader loads no model.")
    ] = "",
    memory: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FAMILY",
            help="Such as activation, pmp:kernel=power or window:k=2..40. May be repeated. "
            "By default window, uniform, pmp and activation.",
        ),
    ] = None,
    objective: Annotated[
        str | None, typer.Option(metavar="humans|accuracy", help="Closest to people, by default, or most accurate.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="TOKENS", help="With accuracy: the mean prompt; window:k=10's by default.")
    ] = None,
    where: WhereOption = None,
    report_where: Annotated[
        list[str] | None, typer.Option(metavar="C=V", help="Report on these rows, in place of those of --where.")
    ] = None,
    by: ByOption = None,
    finalists: Annotated[int | None, typer.Option(metavar="N", help="Settings that the model confirms.")] = None,
    confirmation_scripts: Annotated[
        int | None, typer.Option(metavar="N", help="Tuning scripts for each finalist, and to calibrate.")
    ] = None,
    report_scripts: Annotated[
        int | None, typer.Option(metavar="N", help="The most held-out scripts: 20, or 200 for the perfect reader.")
    ] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Run the model on a whole grid, in place of a search.")] = False,
    k: Annotated[str | None, typer.Option(metavar="LIST", help="A grid's numbers of events to keep.")] = None,
    rate: Annotated[str | None, typer.Option(metavar="LIST", help="A grid's rates of PMP.")] = None,
    kernel: Annotated[str | None, typer.Option(metavar="exponential|power", help="A grid's kernel of PMP.")] = None,
    cluster: Cluster = "",
    estimate: EstimateOnly = False,
    yes: AcceptCharges = False,
    as_json: AsJson = False,
) -> None:
    """Search memories with the perfect reader, confirm the best with the model, and report on held-out scripts.

    Ctrl+C loses only the current script, and the same command resumes. --k, --rate and --kernel imply --grid.
    """
    search_settings: dict[str, object] = {
        "memory": memory or None,
        "objective": objective,
        "budget": budget,
        "report_where": report_where or None,
        "finalists": finalists,
        "confirmation_scripts": confirmation_scripts,
        "report_scripts": report_scripts,
    }
    grid_settings = {"k": split_list(k), "rate": split_list(rate), "kernel": kernel}
    tuning_grid = resolve_grid(grid_settings, search_settings, is_requested=grid)
    if tuning_grid is None:
        list_levels = partial(
            list_column_levels, names, objective=build_request(studies=names, objective=objective).objective
        )
        for name, texts in {"where": where, "report_where": report_where}.items():
            search_settings[name] = parse_where(texts, list_levels) or None
        request = build_request(studies=names, model=model, by=by, **search_settings)
        _search_memories(request, cluster, estimate=estimate, yes=yes, as_json=as_json)
        return
    name = _require_one_study(names)
    sweeps = list_search_sweeps(name, build_tuning_sweep(name, tuning_grid, model))
    series_filter = parse_series_filter(load_study_results(name), where, by)
    cost = estimate_runs(name, sweeps)
    with redirect_stdout(sys.stderr if as_json and not estimate else sys.stdout):
        print(cost, flush=True)
        if estimate:
            return
        confirm_cost(cost, is_accepted=yes)
        evaluate_sweeps(name, sweeps, cluster=cluster)
    _print_grid_results(name, series_filter, as_json=as_json)

"""Commands that plan a study, analyse its data and write its report."""

import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy import pandas as pd

from forgetlab.cli.factor_options import ByOption, WhereOption, parse_series_filter, parse_where
from forgetlab.cli.options import AsJson, StudyName, select_settings, show_spec_defaults, split_list
from forgetlab.cli.table_options import HeaderRowOption, SheetOption
from forgetlab.core.errors import UserError, convert_validation_errors
lazy from forgetlab.analysis.drift.fitting import fit_gamma
lazy from forgetlab.analysis.drift.sequences import REQUIRED_SEQUENCE_COLUMNS
lazy from forgetlab.analysis.levels import list_levels, resolve_column
lazy from forgetlab.analysis.power import Scenario, simulate_power
lazy from forgetlab.analysis.retention.fitting import fit_curves
lazy from forgetlab.analysis.retention.points import list_required_columns
lazy from forgetlab.cli.output import print_curve_fits, print_gamma_fits, print_json, print_sections
lazy from forgetlab.core.tables import read_combined_table
lazy from forgetlab.reports.contrasts import build_condition_contrast_sections, build_run_contrast_sections
lazy from forgetlab.reports.equivalence import (
    build_equivalence_sections,
    build_reference_curve_sections,
    build_wording_sections,
)
lazy from forgetlab.reports.factors import build_split_contrast_sections, describe_selection
lazy from forgetlab.reports.power import build_power_sections
lazy from forgetlab.reports.references import build_reference_sections
lazy from forgetlab.reports.replies import build_reply_sections
lazy from forgetlab.reports.report_file import write_html_report
lazy from forgetlab.services.comparison import compare_with_humans
lazy from forgetlab.services.contrasts import compare_conditions, compare_runs
lazy from forgetlab.services.factors import (
    describe_pooled_factors,
    describe_where,
    filter_responses,
    fit_selected_responses,
)
lazy from forgetlab.services.results import SeriesFilter, StudyResults, list_series, load_study_results
lazy from forgetlab.services.snapshots import pin_snapshot

commands = typer.Typer()

StudyOption = Annotated[str | None, typer.Option(metavar="NAME", help="Fit a study's people and runs instead.")]


def _warn_of_pooling(results: StudyResults, series_filter: SeriesFilter) -> None:
    if message := describe_pooled_factors(results, series_filter):
        print(message, file=sys.stderr)


def _fit_input(
    fit: Callable[..., pd.DataFrame],
    file: Path | None,
    study_name: str | None,
    required_columns: Sequence[Collection[str]],
    *,
    where: list[str] | None,
    by: list[str] | None,
    sheet: str,
    header_row: int | None,
) -> pd.DataFrame:
    """Return `fit(table, by=...)` for the rows of the file or of the study that match `where`."""
    if file and not study_name:
        table, notes = read_combined_table([file], required_columns, sheet=sheet, header_row=header_row)
        for note in notes:
            print(note, file=sys.stderr)
        if where:
            conditions = parse_where(where, lambda name: list_levels(table[resolve_column(name, list(table.columns))]))
            table = filter_responses(table, conditions)
        return fit(table, by=by or ())
    if file or not study_name:
        raise UserError("Give either a file or --study NAME.")
    if sheet or header_row:
        raise UserError("--sheet and --header-row apply to a file, not to --study.")
    results = load_study_results(study_name)
    if results.responses.empty:
        raise UserError(f"The study {study_name!r} has no responses yet.")
    series_filter = parse_series_filter(results, where, by)
    _warn_of_pooling(results, series_filter)
    return fit_selected_responses(results, series_filter, fit)


@commands.command("plan", cls=show_spec_defaults(lambda: [Scenario]))
def plan_sample_size(
    context: typer.Context,
    curve: Annotated[str | None, typer.Option(metavar="C", help="People's true curve.")] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="C", help="A rival form to rule out, such as exponential; or with parameters, a model's curve."
        ),
    ] = None,
    difference: Annotated[
        float | None, typer.Option(help="A difference to detect: the model's accuracy minus people's.")
    ] = None,
    margin: Annotated[float | None, typer.Option(help="With neither of those, show equivalence within this.")] = None,
    primary: Annotated[str | None, typer.Option(metavar="curve|level|shape", help="The verdict's measure.")] = None,
    lags: Annotated[str | None, typer.Option(metavar="LIST", help="The lags to test, such as 0,2,8.")] = None,
    participants: Annotated[str | None, typer.Option(metavar="LIST", help="Numbers of people to try.")] = None,
    probes: Annotated[str | None, typer.Option(metavar="LIST", help="Numbers of probes at each lag to try.")] = None,
    spread: Annotated[float | None, typer.Option(help="How much people differ, in probits.")] = None,
    studies: Annotated[int | None, typer.Option(help="Simulated studies of each size.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the simulation.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find by simulation how many participants and probes a study needs."""
    settings = select_settings(context, Scenario)
    settings |= {name: split_list(settings[name]) for name in ("lags", "participants", "probes") if name in settings}
    with convert_validation_errors():
        scenario = Scenario.model_validate(settings)
    if as_json:
        print_json(simulate_power(scenario))
    else:
        print_sections(build_power_sections(scenario))


@commands.command("fit")
def fit_forgetting_curves(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A file, directory or archive, with lag or delay, and correct, or value and maybe n_trials."
        ),
    ] = None,
    study: StudyOption = None,
    curve: Annotated[list[str] | None, typer.Option(metavar="C", help="Fit only this curve; all by default.")] = None,
    method: Annotated[str | None, typer.Option(metavar="mle|lse", help="Likelihood, where there are counts.")] = None,
    by: ByOption = None,
    where: WhereOption = None,
    asymptote: Annotated[bool, typer.Option("--asymptote", help="Add a fitted constant.")] = False,
    chance: Annotated[float, typer.Option(metavar="P", help="The proportion that guessing gets right.")] = 0.0,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that holds t.")] = None,
    time_unit: Annotated[float, typer.Option(help="Divide t by this: 60 turns seconds into minutes.")] = 1.0,
    correct: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of 1 or 0 for each trial.")] = None,
    sheet: SheetOption = "",
    header_row: HeaderRowOption = None,
    as_json: AsJson = False,
) -> None:
    """Fit forgetting curves, and rank them by AIC."""
    fit = partial(
        fit_curves,
        curves=curve,
        method=method,
        asymptote=asymptote,
        chance=chance,
        time=time,
        time_unit=time_unit,
        correct=correct,
    )
    fits = _fit_input(
        fit, file, study, list_required_columns(time, correct), where=where, by=by, sheet=sheet, header_row=header_row
    )
    (print_json if as_json else print_curve_fits)(fits)


@commands.command("gamma")
def fit_discount(
    file: Annotated[
        Path | None, typer.Argument(help="Has sequence, step, outcome and estimate, and maybe participant and truth.")
    ] = None,
    study: StudyOption = None,
    family: Annotated[
        str | None, typer.Option(metavar="bernoulli|gaussian|die", help="A study or an export needs none.")
    ] = None,
    estimate_timing: Annotated[
        str | None, typer.Option(metavar="before|after", help="When estimates were given, relative to their outcome.")
    ] = None,
    by: ByOption = None,
    where: WhereOption = None,
    sheet: SheetOption = "",
    header_row: HeaderRowOption = None,
    as_json: AsJson = False,
) -> None:
    """Fit the discount that people or a model give to past outcomes."""
    fit = partial(fit_gamma, family=family, estimate_timing=estimate_timing)
    fits = _fit_input(
        fit, file, study, REQUIRED_SEQUENCE_COLUMNS, where=where, by=by, sheet=sheet, header_row=header_row
    )
    (print_json if as_json else print_gamma_fits)(fits)


def _print_human_comparison(results: StudyResults, series_filter: SeriesFilter) -> None:
    """With a split, also print the contrasts between its levels, which need only people or only runs."""
    if not series_filter.by:
        compare_with_humans(results, series_filter)  # It raises UserError if there is nothing to compare.
    series_by_task = {label: list_series(results, label, series_filter) for label in results.study.get_tasks_by_label()}
    if not any(series_by_task.values()):
        raise UserError(f"The study {results.name!r} has no included responses yet.")
    for label, task in results.study.get_tasks_by_label().items():
        if series_by_task[label] and (sentences := describe_selection(results, label, series_filter)):
            print(f"{label}:", *sentences, end="\n\n")
        print_sections(build_reply_sections(results, task), label)
        if series_by_task[label]:
            for build_sections in (
                build_reference_sections,
                build_equivalence_sections,
                build_wording_sections,
                build_reference_curve_sections,
                build_split_contrast_sections,
            ):
                print_sections(build_sections(results, task, series_filter), label)


@commands.command("compare")
def print_comparison(
    name: StudyName,
    baseline: Annotated[
        str | None, typer.Option(metavar="MEMORY", help="Compare each run with this memory's, and not with people.")
    ] = None,
    contrast: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare only the values of this column with each other.")
    ] = None,
    by: ByOption = None,
    where: WhereOption = None,
    as_json: AsJson = False,
) -> None:
    """Compare every run with people, or with a baseline memory, on the probes that both answered."""
    if contrast is not None and baseline is not None:
        raise UserError(f"--contrast {contrast} cannot be combined with --baseline {baseline}.")
    with pin_snapshot():
        results = load_study_results(name)
        series_filter = parse_series_filter(results, where, by)
        conditions, columns = series_filter.where, series_filter.by
        if conditions and not as_json and (contrast is not None or baseline is not None):
            print(f"Only responses with {describe_where(conditions)}.", end="\n\n")
        if contrast is not None and as_json:
            print_json(compare_conditions(results, contrast, where=conditions, by=columns))
        elif contrast is not None:
            print_sections(build_condition_contrast_sections(results, contrast, where=conditions, by=columns))
        elif baseline is not None and as_json:
            print_json(compare_runs(results, baseline, where=conditions, by=columns))
        elif baseline is not None:
            print_sections(build_run_contrast_sections(results, baseline, where=conditions, by=columns))
        elif as_json:
            print_json(compare_with_humans(results, series_filter))
            _warn_of_pooling(results, series_filter)
        else:
            _print_human_comparison(results, series_filter)


@commands.command("report")
def write_report(
    name: StudyName,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="NAME.html by default.")] = None,
    by: ByOption = None,
    where: WhereOption = None,
) -> None:
    """Write one HTML file with the figures, tables, exclusions, methods and deviations."""
    conditions = parse_series_filter(load_study_results(name), where, by).where if where else ()
    print(f"Wrote {write_html_report(name, output, where=conditions, by=by or None)}.")

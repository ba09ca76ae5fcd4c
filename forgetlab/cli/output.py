"""Print results as text or JSON."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.grouping import list_group_columns
from forgetlab.analysis.reply_counts import REPLY_SUMMARY_COLUMNS
from forgetlab.analysis.retention.fitting import FIT_RESULT_COLUMNS, describe_verdict
from forgetlab.analysis.retention.verdicts import FitStatus
from forgetlab.core.formatting import format_count, format_parameters, format_significant
from forgetlab.core.tables import combine_codes, factorize_cells
lazy from forgetlab.analysis.drift.fitting import GAMMA_RESULT_COLUMNS
lazy from forgetlab.reports.replies import build_summary_sections
lazy from forgetlab.reports.sections import ReportSection, format_table

LINE_WIDTH = 120
SIGNIFICANT_DIGITS = 4
DIVERGENCE_COLUMNS = ("kl", "kl_constant", "total", "misspecification", "remainder")
GAMMA_LINE_TEMPLATES = frozendict(
    tracks=(
        "γ*                    {gamma:.3f} (95%: {gamma_low:.3f} to {gamma_high:.3f})\n"
        "allowing for hedging  {hedged_gamma:.3f} (95%: {hedged_low:.3f} to {hedged_high:.3f}), weight {weight:.2f}"
    ),
    best_gamma="best γ                {best_gamma:.3f}",
    kl="KL from the filter    {kl} (from a constant guess: {kl_constant})",
    total=("KL from the truth     {total} = update {kl} + misspecification {misspecification} + remainder {remainder}"),
    outside="outside the answers   {outside:.1%} of the probability",
)
"""By column. A line is printed unless its column is missing or False."""


def print_json(table: pd.DataFrame) -> None:
    print(json.dumps(table.astype(object).where(table.notna(), None).to_dict("records"), indent=2, default=str))


def print_sections(sections: Iterable[ReportSection], task_label: str = "") -> None:
    """Print the sections that have a table. Charts are omitted."""
    for section in sections:
        if section.table is not None:
            title = f"{task_label}: {section.title}" if task_label else section.title
            print(title, format_table(section).to_string(index=False), sep="\n\n", end="\n\n")
            if paragraphs := [textwrap.fill(text, LINE_WIDTH) for text in (*section.findings, section.note) if text]:
                print(*paragraphs, sep="\n", end="\n\n")


def _format_group_title(row: Mapping[Any, Any], group_columns: Sequence[str]) -> str:
    labels = (f"{column} {row[column]}" for column in group_columns if pd.notna(row[column]) and row[column] != "")
    return ", ".join(labels) or "All rows"


def _has_reply_summary(fits: pd.DataFrame) -> bool:
    return set(REPLY_SUMMARY_COLUMNS) <= set(fits.columns)


def _list_label_columns(fits: pd.DataFrame, result_columns: Sequence[str]) -> list[str]:
    summary_columns = REPLY_SUMMARY_COLUMNS if _has_reply_summary(fits) else ()
    return [column for column in fits.columns if column not in (*result_columns, *summary_columns)]


def _print_reply_summary(fits: pd.DataFrame) -> None:
    if _has_reply_summary(fits) and fits["replies"].notna().any():
        series_columns = list_group_columns(fits, by=())
        summary = fits.dropna(subset="replies").drop_duplicates(series_columns)
        titles = [_format_group_title(row, series_columns) for row in summary.to_dict("records")]
        print_sections(build_summary_sections(summary.assign(learner=titles)))


def _list_columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: table[name].tolist() for name in table.columns}


def _format_curve_fits(fits: Mapping[str, Sequence[Any]], group_columns: Sequence[str]) -> Iterator[str]:
    """Yield the lines of one group, whose fits are given by column."""
    best_fit = {name: values[0] for name, values in fits.items()}
    title = _format_group_title(best_fit, group_columns)
    if best_fit["fit_status"] == FitStatus.EXCLUDED:
        yield "\n  ".join([title, *best_fit["warnings"]]) + "\n"
        return
    method = "likelihood" if best_fit["method"] == "mle" else "least squares"
    yield f"{title} (n = {best_fit['n']:,}, by {method})"
    yield f"  {'curve':20}{'AIC':>10}{'log lik.':>11}{'SSE':>11}  parameters"
    columns = (fits[name] for name in ("curve", "params", "aic", "log_likelihood", "sse", "warnings"))
    for curve, params, aic, log_likelihood, sse, warnings in zip(*columns, strict=True):
        if params:
            scores = f"{aic:10.2f} {log_likelihood:10.2f} {format_significant(sse, SIGNIFICANT_DIGITS):>10}"
            yield f"  {curve:20}{scores}  {format_parameters(params)}"
        else:
            yield f"  {curve}"
        yield from (f"    {warning}" for warning in warnings)
    yield f"  {describe_verdict(fits)}.\n" if len(fits["curve"]) > 1 else ""


def print_curve_fits(fits: pd.DataFrame) -> None:
    group_columns = _list_label_columns(fits, FIT_RESULT_COLUMNS)
    group_ids = combine_codes((factorize_cells(fits[name]) for name in group_columns), len(fits))
    columns = _list_columns(fits.take(np.argsort(group_ids, kind="stable")))
    for start, stop in pairwise([0, *np.bincount(group_ids).cumsum().tolist()]):
        group = {name: values[start:stop] for name, values in columns.items()}
        print("\n".join(_format_curve_fits(group, group_columns)))
    _print_reply_summary(fits)


def print_gamma_fits(fits: pd.DataFrame) -> None:
    group_columns = _list_label_columns(fits, GAMMA_RESULT_COLUMNS)
    for fit in fits.to_dict("records"):
        title = _format_group_title(fit, group_columns)
        if fit["n"] > 0:
            title += f" (n = {fit['n']:,} in {format_count(fit['sequences'], 'sequence')})"
        print(title)
        texts = {name: format_significant(fit[name], SIGNIFICANT_DIGITS) for name in DIVERGENCE_COLUMNS}
        lines = [
            template.format_map(fit | texts)
            for column, template in GAMMA_LINE_TEMPLATES.items()
            if pd.notna(fit[column]) and fit[column] is not False
        ]
        print(textwrap.indent("\n".join(lines + fit["warnings"]), "  "), end="\n\n")
    _print_reply_summary(fits)

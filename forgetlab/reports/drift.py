"""Participants and runs on a drift task: their discount factors and the diagnostics of those fits."""

from dataclasses import dataclass

import pandas as pd

from forgetlab.analysis.drift.diagnostics import compute_filter_traces, diagnose_gamma
from forgetlab.analysis.drift.fitting import fit_gamma
from forgetlab.analysis.row_filter import filter_rows
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.charts.drift import plot_by_step, plot_decomposition, plot_gammas, plot_losses, plot_sequence
from forgetlab.charts.export import ChartSpec
from forgetlab.charts.style import to_chart_spec
from forgetlab.reports.sections import DisplayColumn, ReportSection
from forgetlab.services.intervals import list_interval_columns
from forgetlab.services.results import (
    ALL_SERIES,
    SeriesFilter,
    StudyResults,
    apply_factors,
    load_sequence_rows,
    memoize,
)
from forgetlab.services.series_names import HUMAN_SERIES, build_series_labels

ESTIMATE_COLUMNS = ["gamma", "gamma_low", "gamma_high", "hedged_gamma", "hedged_low", "hedged_high", "weight"]
INTERVAL_TEMPLATE = "{:.3f} ({:.2f}–{:.2f})"
DISPLAY_COLUMNS = (
    DisplayColumn("Learner", "label"),
    DisplayColumn("γ*", list_interval_columns("gamma"), INTERVAL_TEMPLATE.format),
    DisplayColumn("γ allowing for hedging", ("hedged_gamma", "hedged_low", "hedged_high"), INTERVAL_TEMPLATE.format),
    DisplayColumn("Filter's weight", "weight", "{:.2f}".format),
    DisplayColumn("Best γ", "best_gamma", "{:.3f}".format),
    DisplayColumn("Outside the answers", "outside", "{:.1%}".format),
)
GAMMA_NOTE = (
    "The filter is a Bayesian learner that multiplies the weight of all past outcomes by γ at each step. γ* "
    "brings it closest to the learner. Answers that hedge towards a fixed guess can pass for forgetting, so a "
    "second fit gives the filter a weight: below 1 is hedging, above 1 exaggeration. The best γ would have "
    "followed the truth most closely. Lines are 95% intervals. A window or Probabilistic Memory Prompting (PMP) "
    "imposes forgetting by itself."
)
OUTSIDE_NOTE = "Outside the answers is the share of a model's probability that went to no valid answer."
WEIGHTS_NOTE = "Points come from a regression that assumes no filter. Lines are the same measure of the filter at γ*."
LOSSES_NOTE = (
    "The dot is γ*, which a flat curve does not settle. KL, the Kullback–Leibler divergence, measures how far one "
    "belief lies from another; 0 means they are the same."
)
ERROR_NOTE = "Step 0 is the estimate after the first outcome since the jump."
ACCURACY_NOTE = (
    "The share of estimates that give the likeliest face the most probability, or that lie within one standard "
    "deviation of the mean."
)
DECOMPOSITION_NOTE = (
    "Total is the learner's KL from the truth, update its KL from the filter at γ*, and misspecification the "
    "filter's KL from the truth. These do not add up exactly, so the remainder is shown."
)


@dataclass(frozen=True)
class DriftReport:
    gamma_section: ReportSection
    diagnostic_sections: list[ReportSection]
    """Only those for which there are data."""
    participant_section: ReportSection
    """Its table has each participant's own fit, and is empty unless there are several participants."""


def _select_sequence_rows(results: StudyResults, task: str, series_filter: SeriesFilter) -> pd.DataFrame:
    rows = load_sequence_rows(apply_factors(results, task, series_filter), task)
    return filter_rows(rows, ~rows["learner"].isin(series_filter.hidden)) if series_filter.hidden else rows


def _mask_untracked_fits(fits: pd.DataFrame) -> pd.DataFrame:
    """Where `tracks` is false, γ is arbitrary: remove the estimates, and every warning but the first."""
    warnings = fits["warnings"].where(fits["tracks"], fits["warnings"].str[:1])
    return fits.assign(**fits[ESTIMATE_COLUMNS].where(fits["tracks"], axis=0), warnings=warnings)


def _fit_participants(rows: pd.DataFrame, series_fits: pd.DataFrame) -> pd.DataFrame:
    human_rows = rows[rows["run"].isna() & rows["learner"].isin(series_fits.loc[series_fits["n"] > 0, "learner"])]
    if human_rows["participant"].nunique() < 2:
        return series_fits[:0]
    if GROUP_COLUMN not in rows or len(rows[GROUP_COLUMN].cat.categories) < 2:
        fits = _mask_untracked_fits(fit_gamma(human_rows, by="participant"))
        return fits.assign(label="Participant " + fits["participant"].astype(str), kind="people")
    fits = _mask_untracked_fits(fit_gamma(human_rows, by=["learner", "participant"]))
    fits = fits.merge(series_fits[["learner", "kind", "group_index"]])
    group_suffixes = fits["learner"].str.removeprefix(HUMAN_SERIES)
    return fits.assign(label="Participant " + fits["participant"].astype(str) + group_suffixes)


def _build_fit_table(fits: pd.DataFrame) -> pd.DataFrame:
    table = fits[["label", *ESTIMATE_COLUMNS, "best_gamma", "outside"]]
    return table.assign(warnings=[" ".join(warnings) for warnings in fits["warnings"]])


@memoize
def build_drift_report(results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES) -> DriftReport:
    rows = _select_sequence_rows(results, task, series_filter)
    series_labels = build_series_labels(rows)
    diagnostics = diagnose_gamma(rows, by=["learner"])
    fits = _mask_untracked_fits(series_labels.merge(diagnostics.fits, on="learner"))
    participant_fits = _fit_participants(rows, fits)
    tracking_fits, tracking_participants = fits[fits["tracks"]], participant_fits[participant_fits["tracks"]]

    gamma_chart = None
    if len(tracking_fits) or len(tracking_participants):
        gamma_chart = to_chart_spec(plot_gammas(tracking_fits, tracking_participants.sort_values("gamma")))
    table = _build_fit_table(fits)
    findings = tuple(
        f"{series}: {text}" for series, text in zip(fits["learner"], table["warnings"], strict=True) if text
    )
    gamma_note = f"{GAMMA_NOTE} {OUTSIDE_NOTE}" if table["outside"].notna().any() else GAMMA_NOTE
    gamma_section = ReportSection(
        "The discount γ", gamma_note, gamma_chart, table, findings, DISPLAY_COLUMNS, omit_empty_columns=True
    )

    sections = []
    weights = series_labels.merge(diagnostics.weights, on="learner")
    if len(weights):
        weights["filter"] = weights["filter"].where(weights["learner"].isin(tracking_fits["learner"]))
        chart = plot_by_step(weights, "lag", "Outcomes ago", "Weight in the estimate", line_column="filter")
        sections.append(ReportSection("Weight of each past outcome", WEIGHTS_NOTE, to_chart_spec(chart)))
    if len(tracking_fits):
        chart = plot_losses(tracking_fits[["learner", "label"]].merge(diagnostics.losses), fits)
        sections.append(ReportSection("Fit at each γ", LOSSES_NOTE, to_chart_spec(chart)))
    for measure, title, note, y_title in (
        ("kl", "Error after a change", ERROR_NOTE, "KL from the truth (nats)"),
        ("accuracy", "Accuracy after a change", ACCURACY_NOTE, "Accuracy"),
    ):
        points = series_labels.merge(diagnostics.recovery[diagnostics.recovery["measure"] == measure], on="learner")
        if len(points):
            chart = plot_by_step(points, "since_change", "Steps since a change", y_title)
            sections.append(ReportSection(title, note, to_chart_spec(chart)))
    if len(tracking_fits):
        chart = plot_decomposition(tracking_fits)
        sections.append(ReportSection("Where the error comes from", DECOMPOSITION_NOTE, to_chart_spec(chart)))

    participant_section = ReportSection(
        table=_build_fit_table(participant_fits),
        display_columns=(*DISPLAY_COLUMNS, DisplayColumn("Warnings", "warnings")),
        omit_empty_columns=True,
    )
    return DriftReport(gamma_section, sections, participant_section)


@dataclass(frozen=True)
class SequenceKey:
    participant: int | None
    """None for a run."""
    script: int


@memoize
def list_sequences(
    results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES
) -> dict[str, dict[SequenceKey, str]]:
    """Return the label of each sequence, by series."""
    rows = _select_sequence_rows(results, task, series_filter)
    first_steps = rows.drop_duplicates(["learner", "participant", "script"])
    has_several_sequences = first_steps.groupby("participant")["script"].transform("nunique").fillna(0) > 1
    labels: dict[str, dict[SequenceKey, str]] = {}
    for series, participant, script, is_ambiguous in zip(
        first_steps["learner"], first_steps["participant"], first_steps["script"], has_several_sequences, strict=True
    ):
        if pd.isna(participant):
            key, label = SequenceKey(None, int(script)), f"Script {script}"
        else:
            key, label = SequenceKey(int(participant), int(script)), f"Participant {participant}"
            if is_ambiguous:
                label += f", sequence {script}"
        labels.setdefault(series, {})[key] = label
    return labels


def build_sequence_chart(
    results: StudyResults,
    task: str,
    series: str,
    sequence: SequenceKey,
    face: int | None,
    series_filter: SeriesFilter = ALL_SERIES,
) -> ChartSpec:
    """Plot one sequence with the filter that was fitted to all sequences of its participant or run."""
    rows = _select_sequence_rows(results, task, series_filter)
    rows = rows[rows["learner"] == series]
    if sequence.participant is not None:
        rows = rows[rows["participant"] == sequence.participant]
    steps = compute_filter_traces(rows)
    steps = steps[steps["script"] == sequence.script]
    suffix = f"_{face}" if face else ""
    columns = {name + suffix: name for name in ("estimate", "truth", "filter")}
    beliefs = steps.reindex(columns=list(columns)).rename(columns=columns)  # An imported file may have no truth.
    beliefs["estimate"] = beliefs["estimate"].where(steps["excluded"].isna())
    outcomes = steps["outcome"] == face if face else steps["outcome"]
    steps = beliefs.assign(step=steps["step"], outcome=outcomes).astype(float)
    steps = steps.assign(learner=series, participant=sequence.participant, sequence=sequence.script, face=face)
    kind = build_series_labels(rows)["kind"].iloc[0]
    return to_chart_spec(plot_sequence(steps, kind, f"Chance of a {face}" if face else "Number"))

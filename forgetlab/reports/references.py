"""Whether each run is human-like, and whether it is closer to people than the perfect reader with its memory."""

from collections.abc import Iterator

import pandas as pd

from forgetlab.analysis.benchmark.results import HumanLikeness, LikenessReason
from forgetlab.analysis.benchmark.samples import MIN_UNIT_COUNT, RESAMPLE_COUNT
from forgetlab.analysis.reply_counts import WITHHELD_REASON, VerdictStatus
from forgetlab.charts.export import ChartSpec
from forgetlab.charts.references import plot_references
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_count
from forgetlab.reports.equivalence import format_verdict, sort_by_ranking
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column
from forgetlab.services.comparison import tabulate_comparison
from forgetlab.services.references import MAX_READER_EVALUATIONS, ReaderStatus, ReaderVerdict
from forgetlab.services.results import ALL_SERIES, SeriesFilter, StudyResults, memoize
from forgetlab.tasks.base import Task

MAX_PLOTTED_ROWS = 20
MAX_NAMED_RUNS = 3
LIKENESS_NOTE = (
    "A run is human-like if its distance from people is within the 95th percentile of the human ceiling, and reliably "
    "smaller than a constant's. Unlike equivalence, below, this needs no margin. "
    "The ceiling is the distance between two samples of people, of the sizes that are compared here, "
    "so it narrows as people are added. The constant is the flat curve closest to people's. An advantage is the "
    "reference's distance minus the run's, with its 95% interval."
)
READER_NOTE = (
    "The perfect reader is a baseline with no neural network. It answers from the events that the run's memory kept, "
    "with the same seed and filler, and is scored on the same probes. A language model adds something to its memory "
    "only where it is reliably closer to people than that."
)
REASON_TEXTS = frozendict(
    {
        LikenessReason.CLOSER_THAN_CONSTANT: "Within the ceiling, and closer than a constant",
        LikenessReason.NOT_CLOSER_THAN_CONSTANT: "Not reliably closer than a constant",
        LikenessReason.FURTHER_THAN_CONSTANT: "Further than a constant",
        LikenessReason.BEYOND_CEILING: "Beyond the ceiling",
        LikenessReason.ONE_LAG: "A constant fits a single lag exactly",
        LikenessReason.TOO_FEW_PEOPLE: f"Needs {MIN_UNIT_COUNT} matched people",
        LikenessReason.TOO_FEW_SCRIPTS: f"Needs {MIN_UNIT_COUNT} matched scripts",
    }
)
NO_READER_TEXTS = frozendict(
    {
        ReaderStatus.IMPORTED: "No reader: an imported run's memory is unknown",
        ReaderStatus.UNAVAILABLE: "No reader: its plug-in is missing or failed",
        ReaderStatus.OVER_LIMIT: "No reader: over the limit on scripts",
    }
)


def _format_ceiling(mean: float, percentile: float) -> str:
    return f"{mean:.3f} (up to {percentile:.3f})"


def _format_reason(reason: str) -> str:
    return REASON_TEXTS[LikenessReason(reason)]


def _format_reader_verdict(reader_status: str, verdict_status: str, verdict: str | None) -> str:
    return NO_READER_TEXTS.get(ReaderStatus(reader_status)) or format_verdict(verdict_status, verdict)


def _format_reader_scripts(reader_script_count: int, script_count: int) -> str:
    if reader_script_count in (0, script_count):
        return f"{reader_script_count:,}" if reader_script_count else ""
    return f"{reader_script_count:,} of {script_count:,}"


LIKENESS_COLUMNS = (
    DisplayColumn("Run", "learner"),
    DisplayColumn("Human-likeness", ("verdict_status", "human_likeness"), format_verdict),
    DisplayColumn("Reason", "likeness_reason", _format_reason),
    DisplayColumn("Distance", "distance", "{:.3f}".format),
    DisplayColumn("Human ceiling", ("ceiling", "ceiling_p95"), _format_ceiling),
    DisplayColumn("Constant", "constant", "{:.3f}".format),
    declare_interval_column("Advantage over the constant", "advantage_over_constant", ".3f"),
)
READER_COLUMNS = (
    DisplayColumn("Run", "learner"),
    DisplayColumn("Against the reader", ("reader_status", "verdict_status", "reader_verdict"), _format_reader_verdict),
    DisplayColumn("Reader's distance", "reader_distance", "{:.3f}".format),
    DisplayColumn("Run's on the same scripts", "subset_distance", "{:z.3f}".format),
    declare_interval_column("Advantage over the reader", "advantage_over_reader", ".3f"),
    DisplayColumn("Scripts", ("reader_scripts", "scripts"), _format_reader_scripts),
)


def describe_reference_methods(*, has_reader: bool) -> str:
    """Return the sentences for a methods paragraph. `has_reader` is whether any run is an evaluated language model."""
    text = (
        "Separately from equivalence, a run was called human-like if its distance from people (the root mean square "
        "difference in accuracy by lag, weighted by probes) was within the 95th percentile of that between two samples "
        f"of people of the compared sizes ({RESAMPLE_COUNT:,} bootstrap resamples), and smaller than that of the "
        "closest constant by an amount whose 95% jackknife interval excluded 0."
    )
    if has_reader:
        text += (
            " The distance of each evaluated language model was compared likewise with that of the perfect reader, a "
            "baseline that answers from the events that the same memory kept, on the same probes; where the study "
            "had no such run, the reader took an evenly spread subset of the scripts if there were many, as its "
            "table states."
        )
    return text


def _name_runs(rows: pd.DataFrame) -> str:
    names = rows["learner"].tolist()
    other_count = len(names) - MAX_NAMED_RUNS
    return "; ".join(names[:MAX_NAMED_RUNS]) + (f"; and {other_count:,} more" if other_count > 0 else "")


def _list_likeness_findings(table: pd.DataFrame) -> Iterator[str]:
    human_like_runs = table[table["human_likeness"] == HumanLikeness.HUMAN_LIKE]
    if human_like_runs.empty:
        yield "No run is shown to be human-like."
    else:
        yield f"Human-like in accuracy by lag: {_name_runs(human_like_runs)}."
    if (table["human_likeness"] == HumanLikeness.CANNOT_TELL).any():
        yield "“Cannot tell” is no evidence that a run is human-like: a run that never forgets can get it too."
    if (table["verdict_status"] == VerdictStatus.WITHHELD).any():
        yield f"A verdict is withheld where {WITHHELD_REASON}."


def _list_reader_findings(table: pd.DataFrame) -> Iterator[str]:
    closer_runs = table[table["reader_verdict"] == ReaderVerdict.CLOSER]
    if not closer_runs.empty:
        yield f"Reliably closer to people than the perfect reader with the same memory: {_name_runs(closer_runs)}."
    elif table["reader_verdict"].notna().any():
        yield "No run is reliably closer to people than the perfect reader with the same memory."
    if (table["advantage_over_reader"].notna() & table["advantage_over_reader_low"].isna()).any():
        yield f"An interval needs at least {MIN_UNIT_COUNT} scripts and {MIN_UNIT_COUNT} people."
    yield from table["reader_error"].dropna().unique()
    is_sampled = (table["reader_status"] == ReaderStatus.COMPUTED) & (table["reader_scripts"] < table["scripts"])
    if is_sampled.any() or (table["reader_status"] == ReaderStatus.OVER_LIMIT).any():
        yield (
            f"The readers are evaluated on at most {MAX_READER_EVALUATIONS} scripts in total, or fewer long ones, "
            "and each advantage compares the run on the same scripts as its reader. To use all scripts, add a run of "
            "the perfect reader with the same memory, seed and filler."
        )


def _label_row(row: pd.Series) -> str:
    sizes = f"{format_count(row['people'], 'person', 'people')}, {format_count(row['scripts'], 'script')}"
    if 0 < row["reader_scripts"] < row["scripts"]:
        sizes += f"; reader on {row['reader_scripts']:,}"
    return f"{row['learner']} ({sizes}): {format_verdict(row['verdict_status'], row['human_likeness']).lower()}"


def _build_chart(rows: pd.DataFrame) -> ChartSpec:
    labeled_rows = rows.assign(label=rows.apply(_label_row, axis=1))
    return to_chart_spec(plot_references(labeled_rows, "Distance from people's accuracy by lag (lower is closer)"))


@memoize
def build_reference_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    """Return the sections of the runs that have a matched probe."""
    rows = [row for row in tabulate_comparison(results, task.label, series_filter) if row["scripts"]]
    if not rows:
        return []
    table = pd.DataFrame(sort_by_ranking(results, task, series_filter, rows)).drop(columns="by_lag")
    is_subset = table["reader_scripts"] < table["scripts"]
    table["subset_distance"] = (table["reader_distance"] - table["advantage_over_reader"]).where(is_subset)
    note = LIKENESS_NOTE
    if len(table) > MAX_PLOTTED_ROWS:
        note += f" The chart has the {MAX_PLOTTED_ROWS} closest runs."
    plotted_rows = table.nsmallest(MAX_PLOTTED_ROWS, "distance").sort_index()
    findings = tuple(_list_likeness_findings(table))
    sections = [
        ReportSection("Is a run human-like?", note, _build_chart(plotted_rows), table, findings, LIKENESS_COLUMNS)
    ]
    if (table["reader_status"] != ReaderStatus.IS_READER).any():
        reader_section = ReportSection(
            "Does the model add to its memory?",
            READER_NOTE,
            table=table[table["reader_status"] != ReaderStatus.IS_READER],
            findings=tuple(_list_reader_findings(table)),
            display_columns=READER_COLUMNS,
            omit_empty_columns=True,
        )
        sections.append(reader_section)
    return sections

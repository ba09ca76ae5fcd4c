"""A network training experiment: its forgetting curves, its reviews and its control schedules."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forgetlab.analysis.retention.curves import predict_accuracy
from forgetlab.analysis.retention.fitting import fit_curves
from forgetlab.charts.export import ChartSpec
from forgetlab.charts.lines import plot_lines
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_count
from forgetlab.core.tables import serialize_table
from forgetlab.datasets.published import load_published_curves
from forgetlab.networks.spec import SCHEDULES, TrainingSpec
from forgetlab.reports.sections import DisplayColumn, ReportSection
from forgetlab.services.experiment_status import list_experiments, load_unit_values

MEASUREMENT_COLUMNS = ("seed", "schedule", "epoch", "label", "recall", "accuracy", "reviewed", "examples")
FINAL_EPOCH_COUNT = 10
"""The final recall is the mean over this many epochs."""
MIN_FITTED_EPOCHS = 6


def _format_review_gaps(gaps: Sequence[int]) -> str:
    return ", ".join(map(str, gaps)) or "no review"


def _format_percentages(proportions: Sequence[float]) -> str:
    return ", ".join(f"{100 * proportion:.1f}" for proportion in proportions)


FORGETTING_COLUMNS = (
    DisplayColumn("Seed", "seed"),
    DisplayColumn("Digit", "label"),
    DisplayColumn("First recall", "first_recall", "{:.3f}".format),
    DisplayColumn("Final recall", "final_recall", "{:.3f}".format),
    DisplayColumn("Accuracy", ("first_accuracy", "last_accuracy"), "{:.0%} to {:.0%}".format),
    DisplayColumn("Power fit", ("a", "b"), "{:.3f}·(1 + t)^−{:.3f}".format),
    DisplayColumn("R²", "r2", "{:.3f}".format),
)
RANKING_COLUMNS = (
    DisplayColumn("Curve", "curve"),
    DisplayColumn("R²", "r2", "{:z.3f}".format),
    DisplayColumn("AIC above the best", "delta_aic", "{:.1f}".format),
)
REVIEW_COLUMNS = (
    DisplayColumn("Schedule", "schedule"),
    DisplayColumn("Seed", "seed"),
    DisplayColumn("Digit", "label"),
    DisplayColumn("Epochs before each review", "review_gaps", _format_review_gaps),
    DisplayColumn("Examples", "example_count", "{:,}".format),
    DisplayColumn("Highest recall", "max_recall", "{:.3f}".format),
    DisplayColumn("Accuracy after each (%)", "accuracies_after_reviews", _format_percentages),
    DisplayColumn("Mean accuracy", "mean_accuracy", "{:.1%}".format),
    DisplayColumn("Other digits (points)", "other_digits_change_points", "{:+.2f}".format),
)


def load_measurements(experiment_id: int, units: list[tuple[int, str]] | None = None) -> pd.DataFrame:
    """Return a row for each epoch and class of `units`, which are pairs of seed and schedule; by default, of all."""
    unit_names = [f"{seed} {schedule}" for seed, schedule in units] if units else None
    rows = []
    for unit_name, outcomes in load_unit_values(experiment_id, "outcome", unit_names).items():
        seed, schedule = unit_name.split()
        for epoch, outcome in enumerate(outcomes):
            classes = zip(outcome["recall"], outcome["accuracy"], outcome["examples"], strict=True)
            rows += [
                (int(seed), schedule, epoch, label, recall, accuracy, int(label in outcome["reviewed"]), example_count)
                for label, (recall, accuracy, example_count) in enumerate(classes)
            ]
    return pd.DataFrame(rows, columns=list(MEASUREMENT_COLUMNS))


def serialize_measurements(experiment_id: int, suffix: str) -> bytes:
    return serialize_table(load_measurements(experiment_id), suffix)


def _build_epoch_chart(rows: pd.DataFrame, measure: str, y_title: str, *extra_lines: pd.DataFrame) -> ChartSpec:
    lines = pd.DataFrame(
        {
            "x": rows["epoch"],
            "value": rows[measure],
            "label": "Digit " + rows["label"].astype(str) + ": " + rows["schedule"].map(dict(SCHEDULES)).str.lower(),
            "kind": rows["schedule"],
            "seed": rows["seed"],
            "marked": rows["reviewed"],
        }
    )
    return to_chart_spec(plot_lines(pd.concat([lines, *extra_lines]), "Epoch", y_title))


def _build_forgetting_sections(rows: pd.DataFrame, epoch_count: int) -> Iterator[ReportSection]:
    rows = rows[rows.groupby(["seed", "label"])["epoch"].transform("max") >= MIN_FITTED_EPOCHS]
    if epoch_count < MIN_FITTED_EPOCHS:
        finding = (
            f"This experiment is too short for a forgetting curve: it has {format_count(epoch_count, 'epoch')} without "
            f"reviews, and a fit needs at least {MIN_FITTED_EPOCHS}. Start one with more epochs."
        )
        yield ReportSection("Forgetting without reviews", findings=(finding,))
    if rows.empty:
        return
    recall_groups = rows.groupby(["seed", "label"])["recall"]
    fits = fit_curves(rows.rename(columns={"recall": "value"}), by=["seed", "label"], time="epoch").dropna(subset="aic")
    total_squares = (recall_groups.var() * (recall_groups.size() - 1)).rename("total_squares")
    fits = fits.join(total_squares, on=["seed", "label"])
    fits["r2"] = 1 - fits["sse"] / fits["total_squares"]
    epochs, fitted_lines, summaries = np.arange(rows["epoch"].max() + 1.0), [], []
    for fit in fits[fits["curve"] == "power"].to_dict("records"):
        line = pd.DataFrame({"x": epochs, "value": predict_accuracy("power", fit["params"], epochs)})
        fitted_lines.append(line.assign(label="Power fit", kind="published", seed=f"{fit['seed']} {fit['label']}"))
        recall = recall_groups.get_group((fit["seed"], fit["label"]))
        accuracy = rows["accuracy"].loc[recall.index]
        summaries.append(
            {
                "seed": fit["seed"],
                "label": fit["label"],
                "first_recall": recall.iloc[0],
                "final_recall": recall.iloc[1:].tail(FINAL_EPOCH_COUNT).mean(),
                "first_accuracy": accuracy.iloc[0],
                "last_accuracy": accuracy.iloc[-1],
                **fit["params"],
                "r2": fit["r2"],
            }
        )
    note = (
        "As in the paper's Figure 2, where recall falls from 0.29 to about 0.18. Final recall is the mean of the last "
        f"{FINAL_EPOCH_COUNT} epochs. The scale of similarity, alpha, is calibrated to the paper's first recall, so "
        "the level is no independent replication."
    )
    chart = _build_epoch_chart(rows, "recall", "Recall probability", *fitted_lines)
    yield ReportSection(
        "Forgetting without reviews", note, chart, pd.DataFrame(summaries), display_columns=FORGETTING_COLUMNS
    )
    ranking = fits.groupby("curve")[["r2", "delta_aic"]].mean().sort_values("delta_aic").reset_index()
    note = "Least squares, averaged over seeds and digits. Epochs are not independent, so AIC overstates the gaps."
    yield ReportSection("Which curve?", note, table=ranking, display_columns=RANKING_COLUMNS)
    yield _build_published_curves_section(rows.groupby("epoch")["recall"].mean())


def _normalize_curve(times: ArrayLike, values: ArrayLike, label: str, kind: str) -> pd.DataFrame:
    """Map log time onto 0 to 1, and divide the values by the first."""
    times, values = np.asarray(times), np.asarray(values)
    x = np.log1p((times - times[0]) / (times[1] - times[0]))
    return pd.DataFrame({"x": x / x[-1], "value": values / values[0], "label": label, "kind": kind})


def _build_published_curves_section(recall: pd.Series) -> ReportSection:
    lines = [_normalize_curve(recall.index, recall, "The network", "none")]
    lines += [
        _normalize_curve(source["t"], source["value"], f"{source['name']}, in {source['unit']}", "published")
        for source in load_published_curves().values()
    ]
    chart = plot_lines(
        pd.concat(lines), "Each one's own time, from first to last point, on a log scale", "Share of the first value"
    )
    note = "Epochs are not lags or seconds, and recall probability is not accuracy: only the shapes can be compared."
    return ReportSection("Beside people", note, to_chart_spec(chart))


def find_review_intervals(rows: pd.DataFrame) -> list[tuple[int, int]]:
    """Return the first and last epoch of each review of one class."""
    edges = np.flatnonzero(np.diff(np.r_[0, rows["reviewed"], 0]))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def _summarize_reviews(withheld_rows: pd.DataFrame, other_rows: pd.DataFrame) -> pd.DataFrame:
    other_accuracy = other_rows.groupby(["seed", "schedule", "epoch"])["accuracy"].mean().to_dict()
    summaries = []
    for (schedule, label, seed), rows in withheld_rows.groupby(["schedule", "label", "seed"], sort=False):
        reviews = find_review_intervals(rows)
        last_epochs = [last for _, last in reviews]
        changes = [
            100 * (other_accuracy[seed, schedule, last] - other_accuracy[seed, schedule, first - 1])
            for first, last in reviews
        ]
        gaps = [first - 1 - previous for (first, _), previous in zip(reviews, [0, *last_epochs], strict=False)]
        summaries.append(
            {
                "schedule": schedule,
                "seed": seed,
                "label": label,
                "review_gaps": tuple(gaps),
                "example_count": rows["examples"].sum(),
                "max_recall": rows["recall"].max(),
                "accuracies_after_reviews": tuple(rows["accuracy"].iloc[last_epochs]),
                "mean_accuracy": rows["accuracy"].mean(),
                "other_digits_change_points": np.mean(changes) if changes else np.nan,
            }
        )
    return pd.DataFrame(summaries)


def build_network_sections(experiment_id: int, units: list[tuple[int, str]] | None = None) -> list[ReportSection]:
    measurements = load_measurements(experiment_id, units)
    if measurements.empty:
        return []
    spec = TrainingSpec.model_validate(list_experiments(id=experiment_id)[0].spec)
    is_withheld = measurements["label"].isin(spec.withheld)
    rows = measurements[is_withheld]
    schedules = rows["schedule"]
    spaced_rows, control_rows = rows[schedules == "threshold"], rows[schedules.isin(["fixed", "late"])]
    sections = list(_build_forgetting_sections(rows[schedules == "none"], spec.epochs))
    if len(spaced_rows):
        note = "As in the paper's Figure 3, but not smoothed. Points mark epochs of review, and each line is one seed."
        chart = _build_epoch_chart(spaced_rows, "recall", "Recall probability")
        sections.append(ReportSection("Spaced reviews", note, chart))
    note = "Recall can stay well above chance while the network never names the digit any more."
    chart = _build_epoch_chart(rows[schedules.isin(["none", "threshold"])], "accuracy", "Accuracy")
    sections.append(ReportSection("Accuracy", note, chart))
    if len(control_rows):
        note = (
            "Fixed reviews have the same number of examples, at equal gaps. If the gaps after a late first review are "
            "as long as those after several early ones, they come from the network's age and not from spacing."
        )
        chart = _build_epoch_chart(control_rows, "recall", "Recall probability")
        sections.append(ReportSection("Controls", note, chart))
    if len(spaced_rows):
        note = (
            "Other digits is the mean change in their accuracy over a review, in points. The paper has five reviews, "
            "with gaps of 4, 10, 10 and 31 epochs, and a highest recall above 0.45."
        )
        table = _summarize_reviews(rows[schedules != "none"], measurements[~is_withheld])
        sections.append(ReportSection("The reviews", note, table=table, display_columns=REVIEW_COLUMNS))
    return sections

"""The tables of a fair test: its primary contrast, and then each task's other contrasts."""

import pandas as pd

from forgetlab.core.formatting import format_exact
from forgetlab.evaluation.prompt_sizes import PROMPT_TOKEN_UNIT
from forgetlab.reports.contrasts import DIFFERENCE_COLUMN, MEASURE_TITLES, list_findings
from forgetlab.reports.sections import DisplayColumn, ReportSection
from forgetlab.services.fair_test.scoring import Role
from forgetlab.study.fair_test import FairTestDesign


def _format_tokens(tokens: float, baseline_tokens: float) -> str:
    return f"{tokens:,.1f} ({tokens / baseline_tokens - 1:+z.1%})".replace("-", "−")


def _describe_baseline(table: pd.DataFrame) -> str:
    row = table.iloc[0]
    direction = "lower" if row["measure"] == "kl" else "higher"
    return f"Each memory minus {row['baseline']}, paired over held-out scripts; {direction} is better."


def _build_section(design: FairTestDesign, title: str, table: pd.DataFrame) -> ReportSection:
    has_one_model = table["family"].is_unique
    names = table["memory" if has_one_model else "series"]
    findings = list_findings(table, names)
    is_mismatch = (table["role"] != Role.UNMATCHED) & ~table["tokens_match"] & table["token_ratio"].notna()
    if is_mismatch.any():
        mismatches = "; ".join(names[is_mismatch])
        findings += (
            f"Not at equal tokens, since they differ by over {format_exact(design.tolerance, 100)}%: {mismatches}.",
        )
    columns = [
        DisplayColumn("Memory" if has_one_model else "Run", "learner"),
        DisplayColumn(MEASURE_TITLES[table["measure"].iloc[0]], "value", "{:.3f}".format),
        DisplayColumn("Baseline", "baseline_value", "{:.3f}".format),
        DIFFERENCE_COLUMN,
        DisplayColumn("Outcome", "outcome"),
        DisplayColumn("Estimated tokens", ("prompt_tokens", "baseline_prompt_tokens"), _format_tokens),
        DisplayColumn("Model's tokens", ("model_tokens", "baseline_model_tokens"), _format_tokens),
        DisplayColumn("Scripts", "scripts"),
    ]
    if has_one_model:
        title += f": {table['model'].iloc[0]}"
    labels = names.where(table["role"] != Role.UNMATCHED, names + " (unmatched)")
    return ReportSection(
        title, _describe_baseline(table), None, table.assign(learner=labels), findings, columns, omit_empty_columns=True
    )


def build_fair_test_sections(design: FairTestDesign, contrasts: pd.DataFrame) -> list[ReportSection]:
    """`contrasts` is the table of `score_fair_test`."""
    is_primary = contrasts["role"] == Role.PRIMARY
    groups = {"Primary contrast": contrasts[is_primary], "Exploratory contrasts": contrasts[~is_primary]}
    return [
        _build_section(design, f"{heading} in {task}", table)
        for heading, rows in groups.items()
        for task, table in rows.groupby("task", sort=False)
    ]


def describe_method(design: FairTestDesign) -> str:
    return (
        f"The perfect reader tuned each memory on {design.tuning_scripts:,} other scripts. Tokens are the mean length "
        f"of a prompt, with its difference from the baseline's; the estimate counts {PROMPT_TOKEN_UNIT}. "
        "Intervals are not corrected for the number of comparisons."
    )

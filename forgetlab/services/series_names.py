"""The names and labels of series, in the column `learner` and in legends."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.row_filter import find_changed_rows
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.core.formatting import format_count
from forgetlab.evaluation.spec import RUN_IDENTITY_COLUMNS
from forgetlab.models.spec import PERFECT_READER, REPLY_SETTING_NAMES, ModelSource, get_model_label
from forgetlab.study.spec import Study

HUMAN_SERIES = "People"


def name_series(rows: pd.DataFrame, run_names: Mapping[int, str]) -> pd.Series:
    """Return each row's series name, from its `run`, its `condition` and any GROUP_COLUMN."""
    keys = rows.filter(["run", "condition", GROUP_COLUMN])
    first_indices = find_changed_rows(keys, list(keys.columns))
    series = keys.take(first_indices)
    subject_names = series["run"].map(run_names).astype("str").fillna(HUMAN_SERIES)
    names = subject_names + (" · " + series["condition"].astype("str")).fillna("")
    if GROUP_COLUMN in series:
        group_labels = series[GROUP_COLUMN].astype("str")
        names += (" · " + group_labels).where(group_labels != "", "")
    return pd.Series(names.array.repeat(np.diff(first_indices, append=len(rows))), rows.index)


def _label_settings(settings: pd.Series) -> list[str]:
    """Label the reply settings that have a value, as the Models page does."""
    values: dict[str, Any] = {str(name): value for name, value in settings.dropna().items()}
    if "extra_body" in values:
        values["extra_body"] = json.loads(values["extra_body"])
    return ModelSource.model_construct(name="", **values).describe_reply_settings()


def build_run_names(study: Study, runs: pd.DataFrame) -> dict[int, str]:
    """Name each run, by id, with its model, its memory and the settings that vary among `runs`."""
    model_labels = runs["model"].map(get_model_label).astype(str)
    runs = runs[list(RUN_IDENTITY_COLUMNS)].astype(object)
    runs = runs.assign(short_name=model_labels.str.replace(r".*[/\\]", "", regex=True))
    if runs["short_name"].nunique() < runs["model"].nunique():
        runs["short_name"] = model_labels
    server_suffixes = runs["server"].notna().map({True: " on a server", False: ""})
    runs["form"] = runs["chat"].map({True: "chat", False: "text"}) + server_suffixes
    varying_columns = [name for name in ("wording", "seed", "precision", "filler", "form") if runs[name].nunique() > 1]
    varying_settings = [name for name in REPLY_SETTING_NAMES if runs[name].nunique(dropna=False) > 1]
    version_counts = runs.groupby("memory")["memory_version"].nunique()
    current_versions = {plugin.memory: plugin.version for sweep in study.model for plugin in sweep.plugins}
    joined_labels = []
    for _, run in runs.iterrows():
        inapplicable_columns = ("precision", "form") if run["model"] == PERFECT_READER else ()
        labels = [run["short_name"], run["memory"]]
        if pd.notna(run["wording"]):  # An imported run has no settings.
            labels += [f"{name} {run[name]}" for name in varying_columns if name not in inapplicable_columns]
        if run["memory"] in current_versions and run["memory_version"] != current_versions[run["memory"]]:
            labels.append(f"superseded version {run['memory_version']}")
        elif version_counts[run["memory"]] > 1:
            labels.append(f"version {run['memory_version']}")
        labels += _label_settings(run[varying_settings])
        if pd.notna(run["outdated"]):
            labels.append("outdated")
        joined_labels.append(" · ".join(labels))
    names = pd.Series(joined_labels, runs.index, dtype=object)
    return {
        run_id: f"{name} · run {run_id}" if is_ambiguous else name
        for run_id, name, is_ambiguous in zip(names.index, names, names.duplicated(keep=False), strict=True)
    }


def build_series_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each `learner`, participants first, with the `kind` that sets its color and a `label` that has its n.

    In a split, each series also has a `group_index`, which sets its color instead, and an `unsplit_name`.
    """
    rows = rows.take(find_changed_rows(rows, ["learner", "participant", "script"]))
    series = rows.groupby("learner", sort=False).agg(
        participant_count=("participant", "nunique"), script_count=("script", "nunique"), memory=("memory", "first")
    )
    labels = [
        f"{name} (n = {participant_count:,})"
        if participant_count
        else f"{name} ({format_count(script_count, 'script')})"
        for name, participant_count, script_count in series[["participant_count", "script_count"]].itertuples()
    ]
    kinds = series["memory"].str.replace(":.*", "", regex=True).fillna("people")
    table = pd.DataFrame({"kind": kinds, "label": labels}).reset_index()
    if GROUP_COLUMN not in rows or len(rows[GROUP_COLUMN].cat.categories) < 2:
        return table
    groups = rows.drop_duplicates("learner")[GROUP_COLUMN]
    unsplit_names = [name.removesuffix(f" · {group}") for name, group in zip(table["learner"], groups, strict=True)]
    return table.assign(group_index=groups.cat.codes.tolist(), unsplit_name=unsplit_names)

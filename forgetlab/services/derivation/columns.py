"""The columns that the responses to every task have, and those that describe a run."""

from typing import Any

import pandas as pd

from forgetlab.evaluation.spec import RUN_IDENTITY_COLUMNS, RUN_VARIANT_DTYPES, RunSpec, get_settings_columns
from forgetlab.services.run_status import get_outdated_reason

RESPONSE_COLUMNS = frozendict(
    task="str",
    script="Int64",
    trial="Int64",
    condition="str",
    population="str",
    participant="Int64",
    run="Int64",
    model="str",
    memory="str",
    wording="str",
    lag="Int64",
    delay_s="float",
    cue="str",
    target="str",
    answer="str",
    correct="Int8",
    p_correct="float",
    target_in_context="boolean",
    rt_ms="float",
    excluded="str",
    complete="boolean",
    flags="str",
    revision="str",
    precision="str",
    seed="Int64",
    filler="Int64",
    chat="boolean",
    server="str",
    **RUN_VARIANT_DTYPES,
    backend="str",
    reply_status="str",
    raw_reply="str",
)
"""The dtype of each column that every task has. A task's output_columns follow them."""
MATCHED_EXCLUSION_PREFIX = "matched person: "
"""It precedes a participant's reason in `excluded`, where that also excludes a model's row."""


def describe_run(plan: dict[str, Any], revision: str | None, measurement_version: int | None) -> dict[str, Any]:
    """Return the values of RUN_IDENTITY_COLUMNS, among others, from the stored RunSpec `plan`."""
    run_spec = RunSpec.model_validate(plan)
    source = run_spec.source
    if run_spec.imported:
        return dict.fromkeys(RUN_IDENTITY_COLUMNS) | {"model": source.name, "memory": run_spec.memory}
    return {
        **plan,
        **get_settings_columns(run_spec),
        "outdated": get_outdated_reason(run_spec, measurement_version) or None,
        "model": source.name,
        "revision": revision,
        "precision": None if source.server or source.is_function or source.is_baseline else source.precision,
        "chat": source.chat,
        "server": source.server or None,
    }


def add_run_columns(attempts: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Return `attempts` with `population` and RUN_IDENTITY_COLUMNS, from its `run` and from the rows of `runs`."""
    attempted_runs = runs[runs["id"].isin(attempts["run"].dropna())].astype({"measurement_version": "Int64"})
    descriptions = [
        describe_run(run["plan"], run["revision"], run["measurement_version"])
        for run in attempted_runs.to_dict("records")
    ]
    run_columns = pd.DataFrame(descriptions, attempted_runs["id"].astype("Int64"), list(RUN_IDENTITY_COLUMNS), object)
    run_columns = run_columns.astype({name: RESPONSE_COLUMNS[name] for name in RUN_IDENTITY_COLUMNS})
    population = pd.Series("model", attempts.index, "str").where(attempts["run"].notna(), "human")
    return attempts.assign(population=population).join(run_columns, on="run")

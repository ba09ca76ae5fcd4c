"""A study's runs, and the prompts that they answered, as data frames."""

from collections import Counter
from collections.abc import Collection

import pandas as pd

from forgetlab.core.errors import UserError
from forgetlab.evaluation.evaluate import reconstruct_prompts
from forgetlab.evaluation.spec import RUN_VARIANT_DTYPES
from forgetlab.services.derivation.columns import describe_run
from forgetlab.services.run_status import EXCLUDED_STATUSES, Run, count_reply_statuses, list_runs, load_run_records
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.trials.script import Script

RUN_COLUMNS = frozendict(
    run="Int64",
    model="str",
    memory="str",
    wording="str",
    seed="Int64",
    filler="Int64",
    chat="boolean",
    server="str",
    precision="str",
    revision="str",
    **RUN_VARIANT_DTYPES,
    evaluated_scripts="Int64",
    missing_scripts="Int64",
    failed_scripts="Int64",
    refused_replies="Int64",
    truncated_replies="Int64",
    unparsed_replies="Int64",
    active="boolean",
    paused="boolean",
    error="str",
    seconds="float",
    tokens_read="Int64",
    tokens_written="Int64",
)
PROMPT_COLUMNS = frozendict(
    run="Int64", model="str", memory="str", wording="str", task="str", script="Int64", trial="Int64", prompt="str"
)


def _build_run_row(run: Run, status_counts: Counter[str]) -> dict[str, object]:
    return {
        "run": run.id,
        **describe_run(run.plan.model_dump(mode="json"), run.revision, run.measurement_version),
        "outdated": run.outdated or None,
        "evaluated_scripts": len(run.done),
        "missing_scripts": len(run.missing),
        "failed_scripts": len(run.failed),
        **{f"{status}_replies": status_counts[status] for status in EXCLUDED_STATUSES},
        "active": run.listed or run.plan.imported,
        "paused": run.paused,
        "error": "\n".join(run.list_errors()) or None,
        "seconds": run.seconds,
        "tokens_read": run.tokens_read,
        "tokens_written": run.tokens_written,
    }


@pin_snapshot()
def tabulate_runs(name: str) -> pd.DataFrame:
    status_counts = count_reply_statuses(name)
    rows = [_build_run_row(run, status_counts[run.id]) for run in list_runs(name)]
    return pd.DataFrame(rows, columns=list(RUN_COLUMNS)).astype(dict(RUN_COLUMNS))


def reconstruct_script_prompts(run: Run, script_id: int, script: Script) -> dict[int, str]:
    """Return the prompt of each probe that `run` answered in `script`, by trial. An imported run has none."""
    if run.plan.imported:
        return {}
    records = load_run_records(run.id, script_id)
    prompts = reconstruct_prompts(run.plan, script, records, run.chat_frame)
    return {record.trial: prompt for record, prompt in zip(records, prompts, strict=True)}


@pin_snapshot()
def tabulate_prompts(
    name: str, run_ids: Collection[int] | None = None, script_numbers: Collection[int] | None = None
) -> pd.DataFrame:
    """Return a row for each run and probe, in order of run and script. None selects all runs, or all scripts."""
    runs = {run.id: run for run in list_runs(name)}
    for run_id in run_ids or ():
        if run_id not in runs:
            raise UserError(f"The study {name!r} has no run {run_id!r}; its runs are {list(runs)}.")
    selected_runs = [run for run in runs.values() if run_ids is None or run.id in run_ids]
    evaluated_numbers = {*run.done for run in selected_runs}
    rows = []
    for number in sorted(evaluated_numbers if script_numbers is None else evaluated_numbers & set(script_numbers)):
        scripts = load_numbered_scripts(name, number)
        rows += [
            (run.id, run.plan.source.name, run.plan.memory, run.plan.wording, script.task, number, trial, prompt)
            for run in selected_runs
            for script_id, script in scripts.items()
            for trial, prompt in reconstruct_script_prompts(run, script_id, script).items()
        ]
    table = pd.DataFrame(rows, columns=list(PROMPT_COLUMNS)).astype(dict(PROMPT_COLUMNS))
    return table.sort_values("run", kind="stable", ignore_index=True)

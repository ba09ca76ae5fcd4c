"""Continuing runs that an earlier release stored. One with a known fault is replaced, and never extended."""

from collections.abc import Collection

from forgetlab.evaluation.evaluate import is_parsed_differently
from forgetlab.services.run_status import (
    MEASUREMENT_VERSION,
    REPARSED_VERSION,
    REQUEST_COLUMNS,
    Run,
    list_runs,
    load_run_records,
    update_runs,
)
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.store import runs as run_store
from forgetlab.store.database import begin_write


def _has_reparsed_answer(run: Run) -> bool:
    return any(
        is_parsed_differently(run.plan, script, load_run_records(run.id, script_id))
        for number in run.done
        for script_id, script in load_numbered_scripts(run.study, number).items()
    )


def _replace_run(run: Run) -> None:
    """Deactivate the run, and insert an empty one with its settings and, for a local model, its weights."""
    with begin_write() as connection:
        row = run_store.lock_run_for_results(connection, run.id)
        if row and row["listed"]:  # Another process may have replaced it already.
            run_store.update_runs(connection, [run.id], listed=False, activity="")
            run_store.insert_run(
                connection,
                **{column: row[column] for column in ("study_id", "plan", *REQUEST_COLUMNS)},
                revision=None if run.plan.source.server else row["revision"],
                measurement_version=MEASUREMENT_VERSION,
            )


def renew_run(run: Run) -> None:
    """Give an active run of an earlier release the current measurement version, or else replace it."""
    if run.outdated:
        _replace_run(run)
    elif _has_reparsed_answer(run):
        update_runs([run.id], measurement_version=REPARSED_VERSION)
        _replace_run(run)
    else:
        update_runs([run.id], measurement_version=MEASUREMENT_VERSION)


def resume_runs(study_name: str, run_ids: Collection[int], script_count: int | None = None) -> None:
    """Clear the runs' pauses and errors, and replace the outdated ones that have missing scripts.

    Only a researcher's action may call this, since the replacement of a server's run sends paid requests.
    """
    update_runs(run_ids, paused=False, error="", failed={})
    for run in list_runs(study_name, script_count):
        if run.id in run_ids and run.missing and not run.is_current:
            renew_run(run)

"""Pages in Chromium and commands, on a study in which every participant and run answered 104 probes a script."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa
from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import print_table
from forgetlab.evaluation.evaluate import JobResult
from forgetlab.services.participant_actions import exclude_participant
from forgetlab.services.run_status import list_runs, save_job_result, update_runs
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.store import database, schema
from forgetlab.trials.script import Record
from tests.support.deployment import TOKEN, App
from tests.support.factories import simulate_participant
from tests.support.load_generator import HOST
from tests.support.store_access import reset_store_caches

SIZES = ((100, 6), (1000, 6), (10_000, 0))
"""People and runs."""
SIMULATED_COUNT = 100
EXCLUSION_INTERVAL = 50
"""One participant in this many is excluded."""
UNIT_NAME = "The unit: pandas reads and writes the export"
MEMORIES = ("full", "window:k=5", "window:k=10", "uniform:k=10", "pmp:k=5,rate=0.15", "pmp:k=10,rate=0.15")
COMMANDS = (
    "--help",
    "participants big",
    "export big -o a.csv",
    "fit --study big",
    "fit a.csv --by participant --curve power",
    "report big",
    "backup a.db",
    "import a.csv --study again",
    "fit --study again",
)
PAGES = frozendict(
    Likeness="Published laws",
    Participants="Excluded",
    Studies="People who began",
    Models="Start runs",
)


def populate_study(people: int) -> None:
    """A hundred simulated people and their runs, and then copies of them under new ids."""
    rng, ids = np.random.default_rng(0), [run.id for run in list_runs("big")]
    update_runs(ids, paused=True)

    def simulate_answer(event, rate: float) -> str:
        is_recalled = event.targets and rng.random() < 0.95 * (1 + event.targets[0].lags[0]) ** -rate
        return event.targets[0].text if is_recalled else ("", "cat", "dog")[rng.integers(3)]

    for number in range(1, SIMULATED_COUNT + 1):
        forgetting_rate = rng.uniform(0.2, 0.6)
        simulate_participant(
            "big",
            lambda step, forgetting_rate=forgetting_rate: (
                simulate_answer(step.event, forgetting_rate) if step.event.ask else None
            ),
        )
        ((script_id, script),) = load_numbered_scripts("big", number).items()
        probes = [(trial, event) for trial, event in enumerate(script.events) if event.targets]
        for run_index, run in enumerate(ids, 1):
            context_fields = {"in_context": "1", "detail": {"kept": list(range(10))}}
            records = [
                Record(trial, simulate_answer(event, run_index / 8), p_correct=rng.random(), **context_fields)
                for trial, event in probes
            ]
            save_job_result(run, JobResult("1", {}, "", {script_id: records}))
    attempt_count = SIMULATED_COUNT * (1 + len(ids))
    with database.begin_write() as connection:
        connection.execute(schema.participants.update().values(return_code=None))  # Copies would not be unique.
        for table in (schema.scripts, schema.participants, schema.sessions, schema.plays, schema.records):
            id_offsets = dict.fromkeys(("number", "script_id", "participant_id"), SIMULATED_COUNT)
            id_offsets |= {"id": attempt_count if table is schema.plays else SIMULATED_COUNT, "play_id": attempt_count}
            for copy in range(1, people // SIMULATED_COUNT):
                columns = (
                    column + copy * id_offsets[column.name] if column.name in id_offsets else column
                    for column in table.c
                )
                first = sa.select(*columns).where(table.c[0] <= id_offsets[table.c[0].name])
                connection.execute(table.insert().from_select(table.c.keys(), first))
    for participant_id in range(1, people + 1, EXCLUSION_INTERVAL):
        exclude_participant("big", participant_id, "off task")


def time_action(action: Callable[[], object], page: Page, text: str) -> float:
    start = time.perf_counter()
    action()
    page.wait_for_function("text => document.querySelector('.stMain')?.textContent.includes(text)", arg=text)
    return time.perf_counter() - start


def time_new_answers(page: Page, people: int) -> float:
    """Return the median time from a new participant's answers to the redrawn chart.

    A click reruns the page at once, so the time excludes the wait for the page's next poll.
    """
    durations = []
    for index, axes in enumerate(("Log time", "Linear", "Log time", "Linear", "Log time"), 1):
        time.sleep(1)
        simulate_participant("big", stop=100)
        included_count = people - people // EXCLUSION_INTERVAL + index
        durations.append(time_action(page.get_by_text(axes).click, page, f"People (n = {included_count:,})"))
    return statistics.median(durations)


def time_pages(page: Page, app: App, people: int) -> dict[str, float]:
    def get_menu_action(name: str) -> Callable[[], None]:
        return page.get_by_test_id("stSidebarNav").get_by_text(name, exact=True).click

    def start_app() -> None:
        app.start()
        page.goto(f"http://{HOST}:{app.port}/?token={TOKEN}")

    page.set_default_timeout(150_000)
    timings = {"The first page, from the start": time_action(start_app, page, "Human ceiling: people against people")}
    time.sleep(4)  # The app's other processes are still starting.
    timings["Compare, first drawn"] = time_action(get_menu_action("Compare"), page, "People (n =")
    timings["Compare, other axes"] = time_action(page.get_by_text("Log both").click, page, "drawn at 0.01")
    timings["Compare, after a new answer"] = time_new_answers(page, people)
    timings["Compare, fitted anew"] = time_action(page.get_by_text("Add an asymptote").click, page, "+ asymptote;")
    timings["Compare's Fits view"] = time_action(page.get_by_role("radio", name="Fits").click, page, "Which curve?")
    return timings | {name: time_action(get_menu_action(name), page, text) for name, text in PAGES.items()}


def time_command(command_line: str, app: App) -> tuple[float, int]:
    """Return seconds and peak MB. A bare Python starts it, or its peak would begin at this process's size."""
    script = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0), file=sys.stderr)"
    arguments = [sys.executable, "-Sc", script, sys.executable, "-m", "forgetlab", *command_line.split()]
    start = time.perf_counter()
    stderr = subprocess.run(
        arguments, cwd=app.directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ).stderr
    assert stderr.split(", ")[1] == "0", stderr
    return time.perf_counter() - start, int(stderr.partition("maxrss=")[2].partition(",")[0]) // 1024


def time_pandas_copy(path: Path) -> float:
    """Return the unit: the least of two times that pandas takes to read the CSV file and to write it again."""
    durations = []
    for _ in range(2):
        start = time.perf_counter()
        pd.read_csv(path, low_memory=False).to_csv(path.with_name("copy.csv"), index=False)
        durations.append(time.perf_counter() - start)
    return min(durations)


def time_study(people: int, run_count: int) -> tuple[dict[str, float], dict[str, int]]:
    """Return the seconds and the peak memory in MB, by row name."""
    study = {"name": "big", "task": {"kind": "paired-associates", "probes_per_lag": 13}}
    study["model"] = [{"name": "m", "memory": MEMORIES}] if run_count else []
    with App(study, started=False) as app, sync_playwright() as playwright:
        os.environ |= app.environment
        reset_store_caches()
        populate_study(people)
        measurements = {"`export`, with nothing derived yet": time_command("export big -o a.csv", app)}
        timings = {UNIT_NAME: time_pandas_copy(Path(app.directory, "a.csv"))}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        timings |= time_pages(browser.new_page(), app, people)
        browser.close()
        app.kill()
        measurements |= {f"`{line}`": time_command(line, app) for line in COMMANDS}
    timings |= {name: seconds for name, (seconds, _) in measurements.items()}
    return timings, {name: peak_mb for name, (_, peak_mb) in measurements.items()}


def main() -> None:
    rows: dict[str, dict[str, object]] = {}
    for people, run_count in SIZES:
        timings, peaks_mb = time_study(people, run_count)
        for name, seconds in timings.items():
            peak = f" ({peaks_mb[name]:,} MB)" if name in peaks_mb else ""
            row = rows.setdefault(name, {"Seconds": name})
            row[f"{people:,} people, {run_count} runs"] = f"{seconds:.2g}{peak}"
    for name, seconds in timings.items():  # Those of the last size.
        rows[name]["In units"] = f"{seconds / timings[UNIT_NAME]:.2f}"
    print_table(list(rows.values()))

"""The perfect reader's scores under another run's memory: from a stored run, or else computed without storing one."""

import json
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property, partial

import pandas as pd

from forgetlab.core.hashing import compute_digest
from forgetlab.evaluation.evaluate import insert_filler
from forgetlab.evaluation.perfect_reader import READER_REVISION, read_script
from forgetlab.evaluation.spec import RunSpec
from forgetlab.services.cache import LruCache
from forgetlab.services.results import StudyResults
from forgetlab.services.scripts import parse_script
from forgetlab.services.studies import get_study
from forgetlab.store.database import begin_read
from forgetlab.store.scripts import ScriptRow, fetch_numbered_scripts
from forgetlab.trials.answer_types import get_answer_type
from forgetlab.trials.answer_types.base import decode_answer
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import Script

PROBE_KEYS = ["script", "trial", "target"]
SCORE_COLUMNS = [*PROBE_KEYS, "correct"]
MAX_CACHED_SCRIPTS = 3000

_scores_cache = LruCache[pd.DataFrame](MAX_CACHED_SCRIPTS)
"""Keyed by all that a script's scores depend on. That excludes the data version, so new answers evict nothing."""


def get_reader_key(run_spec: RunSpec) -> Hashable:
    """Return the settings of `run_spec` that determine the perfect reader's answers."""
    return run_spec.memory, run_spec.memory_version, run_spec.seed, run_spec.filler


def find_reader_run(results: StudyResults, run_spec: RunSpec, script_numbers: Collection[int]) -> int | None:
    """Return the id of a stored run of the reader that matches `run_spec` and has evaluated all `script_numbers`."""
    for run in results.runs:
        is_current_reader = run.plan.source.is_baseline and run.revision == READER_REVISION
        is_match = is_current_reader and get_reader_key(run.plan) == get_reader_key(run_spec)
        if is_match and run.done.issuperset(script_numbers):
            return run.id
    return None


def select_stored_scores(results: StudyResults, task: str, run_id: int) -> pd.DataFrame:
    """Return SCORE_COLUMNS of all of a run's responses, even those that a filter or a stopping rule removes."""
    while results.superset:
        results = results.superset
    rows = results.responses
    return rows.loc[(rows["run"] == run_id) & (rows["task"] == task), SCORE_COLUMNS]


class ScriptReader:
    """Evaluates the reader in memory on one task's stored scripts, each of which it fetches and parses once."""

    def __init__(self, results: StudyResults, task: str) -> None:
        self._study, self._task = results.study, task
        self._stored = get_study(results.name)
        settings = self._study.model_dump(mode="json", include={"task", "scoring"})
        self._settings_digest = compute_digest(self._stored.preview_key, task, settings)
        self._rows: dict[int, ScriptRow] = {}
        self._scripts: dict[int, Script] = {}

    @cached_property
    def _scorer(self) -> Scorer:
        return self._study.create_scorer(self._task, self._stored.words)

    def _fetch_row(self, number: int) -> ScriptRow:
        if number not in self._rows:
            with begin_read() as connection:
                rows = fetch_numbered_scripts(connection, self._stored.id, number)
            self._rows[number] = next(row for row in rows if row.task == self._task)
        return self._rows[number]

    def _load_script(self, number: int) -> Script:
        if number not in self._scripts:
            self._scripts[number] = parse_script(self._fetch_row(number))
        return self._scripts[number]

    def estimate_cost(self, run_spec: RunSpec, number: int) -> int:
        """Return the script's probe count times its event count with filler, to which the time is proportional."""
        events, _ = insert_filler(self._load_script(number), run_spec.filler)
        return len(events) * sum(bool(event.targets) for event in events)

    def load_scores(self, run_spec: RunSpec, script_numbers: Collection[int]) -> pd.DataFrame:
        """Return SCORE_COLUMNS for `script_numbers`. Raise UserError if a plug-in is missing or fails."""
        reader_key = (self._settings_digest, get_reader_key(run_spec))
        return pd.concat(
            _scores_cache.get_or_compute(
                (reader_key, number, hash(self._fetch_row(number).events)),
                partial(self._compute_scores, run_spec, number),
            )
            for number in script_numbers
        )

    def _compute_scores(self, run_spec: RunSpec, number: int) -> pd.DataFrame:
        script, study = self._load_script(number), self._study
        task = next(
            task for task in study.list_condition_tasks(study.get_condition(number)) if task.label == self._task
        )
        answers = {record.trial: record.answer for record in read_script(task.read_answer, run_spec, script)}
        return _score_answers(script, answers, self._scorer)


def _score_answers(script: Script, answers: Mapping[int, object], scorer: Scorer) -> pd.DataFrame:
    """Return SCORE_COLUMNS for `answers`, which are by trial. An estimate has no score, and is left out."""
    rows_by_kind: dict[str, list[tuple[int, str, str]]] = {}
    for trial, answer in answers.items():
        probe = script.events[trial]
        assert probe.ask
        if not get_answer_type(probe.ask.kind).is_estimate:
            text = decode_answer(json.dumps(answer))
            rows_by_kind.setdefault(probe.ask.kind, []).extend((trial, target.text, text) for target in probe.targets)
    tables = []
    for kind, cells in rows_by_kind.items():
        rows = pd.DataFrame(cells, columns=["trial", "target", "answer"])
        rows = rows.assign(script=script.number, play_id=0, outside=0.0)
        tables.append(rows[PROBE_KEYS].assign(correct=get_answer_type(kind).score_responses(rows, scorer)["correct"]))
    return pd.concat(tables)

"""The targets and the stopping rules of stored scripts, as tables."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from pydantic_core import from_json, to_json

from forgetlab.store.scripts import ScriptRow

TARGET_COLUMNS = ["script_id", "script", "task", "trial", "index", "ask", "ask_json", "cue", "target", "lag"]
STOP_RULE_COLUMNS = ["script_id", "trial", "scope", "counter", "max_errors", "stop_scope"]
# A script's JSON is compact and escapes the quotes inside strings, so these occur in it only as structure.
EVENT_START, TARGETS_KEY, STOP_RULE_KEY = '{"kind":"', '"targets":[', '"stop":{'


def _iterate_stop_rules(script_id: int, events_json: str) -> Iterator[tuple[object, ...]]:
    """Yield STOP_RULE_COLUMNS for each scored probe."""
    for trial, event in enumerate(from_json(events_json)):
        if "targets" in event:
            rule = event.get("stop", {})
            rule_values = rule.get("counter", ""), rule.get("max_errors", math.nan), rule.get("scope", "")
            yield script_id, trial, event.get("scope", ""), *rule_values


def _split_events(events_json: str) -> list[str]:
    """Return the JSON of each event, without EVENT_START and the closing brace."""
    return events_json.removeprefix("[" + EVENT_START).removesuffix("}]").split("}," + EVENT_START)


def _tabulate_probe_targets(probe_texts: Iterable[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each target of each probe from `_split_events`, and each probe's number of targets."""
    rows, tags, target_counts = [], [], []
    ask, ask_json = None, ""
    for text in probe_texts:
        probe = from_json(f"{EVENT_START}{text}}}")
        if probe["ask"] != ask:  # Consecutive probes usually share it.
            ask, ask_json = probe["ask"], to_json(probe["ask"]).decode()
        kind, cue = probe["ask"]["kind"], " ".join(probe.get("show", ()))
        target_counts.append(len(probe["targets"]))
        for index, target in enumerate(probe["targets"]):
            rows.append((index, kind, ask_json, cue, target["text"], min(target.get("lags") or [math.nan])))
            tags.append(target.get("tags"))
    targets = pd.DataFrame(rows, columns=["index", "ask", "ask_json", "cue", "target", "lag"])
    if any(tags):
        targets = targets.join(pd.DataFrame([target_tags or {} for target_tags in tags]))
    return targets, np.array(target_counts, int)


def _tabulate_targets(scripts: Sequence[ScriptRow]) -> pd.DataFrame:
    """Parse each distinct probe once, and no other event. The scripts of an import share most of their probes."""
    probe_indices_by_text: dict[str, int] = {}
    trials, probe_indices, probe_counts = [], [], []
    for script in scripts:
        event_texts = _split_events(script.events)
        script_trials = [trial for trial, text in enumerate(event_texts) if TARGETS_KEY in text]
        probe_indices += [
            probe_indices_by_text.setdefault(event_texts[trial], len(probe_indices_by_text)) for trial in script_trials
        ]
        trials += script_trials
        probe_counts.append(len(script_trials))
    probe_targets, target_counts = _tabulate_probe_targets(probe_indices_by_text)
    row_counts = target_counts[probe_indices]
    first_indices = (target_counts.cumsum() - target_counts)[probe_indices]
    offsets = np.repeat(first_indices - (row_counts.cumsum() - row_counts), row_counts)
    script_columns = pd.DataFrame(
        [(script.id, script.number or 0, script.task) for script in scripts], columns=["script_id", "script", "task"]
    )
    script_indices = np.repeat(np.repeat(np.arange(len(scripts)), probe_counts), row_counts)
    tables = [
        script_columns.take(script_indices).assign(trial=np.repeat(np.array(trials, int), row_counts)),
        probe_targets.take(np.arange(len(offsets)) + offsets),
    ]
    return pd.concat([table.reset_index(drop=True) for table in tables], axis=1)


def build_script_tables(script_batches: Iterable[Sequence[ScriptRow]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return CollectedData.targets and stop_rules. Only one batch of scripts is in memory at a time."""
    frames = []
    stop_rules: list[tuple[object, ...]] = []
    for batch in script_batches:
        for script in batch:
            if STOP_RULE_KEY in script.events:
                stop_rules += _iterate_stop_rules(script.id, script.events)
        targets = _tabulate_targets(batch)
        if len(targets):
            frames.append(targets)
    targets = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return targets, pd.DataFrame(stop_rules, columns=STOP_RULE_COLUMNS)

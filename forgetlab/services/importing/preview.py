"""The rows that show a user how a file was understood."""

import json
from collections.abc import Iterator

from forgetlab.services.imported_columns import name_imported_columns
from forgetlab.services.importing.deduplication import ImportedSequence
from forgetlab.services.importing.exclusions import build_marked_details
from forgetlab.services.importing.replay.rows import Row, iterate_rows
from forgetlab.services.importing.replay_script import ReplayScript

PREVIEW_ROW_COUNT = 200


def iterate_preview_rows(script: ReplayScript, sequence: ImportedSequence) -> Iterator[Row]:
    """Yield a row for each record of `sequence`, which was encoded from `script`."""
    details = build_marked_details(sequence)
    for index, row in enumerate(iterate_rows(script.columns)):
        event, answer = script.events[index].event, script.answers[index]
        preview = {"row": row["row"], "model": row["model"], "id": row["identity"]}
        preview["shown"] = " - ".join(script.get_shown_texts(index))
        if event.targets:
            target = event.targets[0]
            preview |= {
                "target": script.get_target_text(index, target),
                "lag": min(target.lags, default=None),
                **target.tags,
            }
        preview |= {"answer": None if answer is None else str(answer), "rt_ms": sequence.records.rt_ms[index]}
        detail = json.loads(details[index] or "{}")
        for key, column in name_imported_columns(detail).items():
            preview[f"{column} (kept)" if column in preview else column] = detail[key]
        yield preview

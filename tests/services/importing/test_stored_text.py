"""An import assembles JSON from pieces. It must equal what the serializers write for whole objects."""

import pandas as pd
import pytest
import sqlalchemy as sa

from forgetlab.core.hashing import compute_digest
from forgetlab.services.importing import ColumnMapping, import_frame
from forgetlab.store.database import begin_read
from forgetlab.store.schema import imports, records, scripts
from forgetlab.trials.script import EVENTS, AnswerSpec, Event, Target

TEXT = 'ż "\\\x01\x7f😀 NaN'


@pytest.mark.usefixtures("both_stores")
def test_events_records_and_digest_equal_those_of_whole_objects():
    frame = pd.DataFrame(
        {
            "participant": "Al",
            "word": [TEXT, "", "b"],
            "key": ["c", TEXT, ""],
            "answer": [TEXT, "", "null"],
            "correct": [1, 0, 1],
            "lag": [2, 2, None],
            "delay_s": [-0.0, 0.0, None],
            "rt_ms": [0.125, None, 900],
            "Note": ["", TEXT, "x\ty"],
        }
    )
    import_frame(frame, "texts", ColumnMapping(cue="word", target="key", keep="Note"))

    stimuli = [((TEXT,), "c", (2,)), ((), TEXT, (2,)), (("b",), "", ())]
    events = [
        Event("trial", show, ask=AnswerSpec("typed", ""), targets=(Target(text, lags),)) for show, text, lags in stimuli
    ]
    responses = [
        (TEXT, 0.125, {"correct": 1.0, "delay_s": -0.0}),
        ("", None, {"correct": 0.0, "delay_s": 0.0, "Note": TEXT}),
        ("null", 900.0, {"correct": 1.0, "Note": "x\ty"}),
    ]
    data_digest = compute_digest([(show, [(text, lags, {})]) for show, text, lags in stimuli], responses)
    with begin_read() as connection:
        stored_events = connection.scalar(sa.select(scripts.c.events))
        stored_records = connection.execute(sa.select(*records.c["answer", "rt_ms", "detail"]).order_by("trial")).all()
        stored_digest = connection.scalar(sa.select(imports.c.digest))
    assert stored_events == EVENTS.dump_json(tuple(events), exclude_defaults=True).decode()
    assert stored_records == responses
    assert stored_digest == f"{data_digest} {compute_digest('al', '')}"


def test_scorer_counts_each_subject_separately():
    frame = pd.DataFrame(
        {"participant": 1, "model": ["", "", "m", "m"], "target": "cat", "answer": ["cat", "dog", "cat", "Cat"]}
    )
    report = import_frame(frame, None, ColumnMapping(model_column="model"))
    assert (report.correct, report.model_correct) == (1, {"m": 2})

"""Hopper's experiments on the testing effect, in cued recall and in free recall."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.measures.base import Panel
from forgetlab.analysis.benchmark.measures.proportions import (
    Contrast,
    ProportionCell,
    ProportionMeasure,
    Selection,
    build_binned_cells,
)
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.free_recall import count_transitions

RESTUDIED, TESTED, UNPRACTISED = "S", "T", "none"
PRACTICE_LABELS = frozendict({UNPRACTISED: "No practice", RESTUDIED: "Restudied", TESTED: "Tested"})
FINAL_TEST_PANELS = frozendict(
    immediate=Panel("Immediate final test", "Practice"), delay=Panel("Delayed final test", "Practice")
)
RETEST_PANEL = Panel("Tested pairs", "Test")
FIRST_TEST: Selection = frozendict(phase="TestPractice", round=1)
RETEST_AFTER_HIT: Selection = frozendict(phase="TestPractice", round=2, first_test=1)
RETEST_AFTER_MISS: Selection = frozendict(phase="TestPractice", round=2, first_test=0)
POSITION_EDGES = (1, 4, 7, 10, 13, 16)


def _select_final_test(group: str, practice: str) -> Selection:
    return {"phase": "Final", "group": group, "practice": practice}


def _select_practice_positions(first_position: int) -> Selection:
    return {"phase": "Practice", "position": range(first_position, first_position + 3)}


class CuedRecallMeasure(ProportionMeasure):
    cells = (
        *(
            ProportionCell(panel, label, x, _select_final_test(group, practice))
            for group, panel in FINAL_TEST_PANELS.items()
            for x, (practice, label) in enumerate(PRACTICE_LABELS.items())
        ),
        ProportionCell(RETEST_PANEL, "First", 0, FIRST_TEST),
        ProportionCell(RETEST_PANEL, "Second, if first right", 1, RETEST_AFTER_HIT),
        ProportionCell(RETEST_PANEL, "Second, if first wrong", 2, RETEST_AFTER_MISS),
        ProportionCell(
            RETEST_PANEL, "Delayed, if second right", 3, {"phase": "Final", "group": "delay", "second_test": 1}
        ),
    )
    effects = (
        Contrast(
            "Forgetting with lag",
            "Recall of pairs without practice: the immediate final test minus the delayed one.",
            added=[_select_final_test("immediate", UNPRACTISED)],
            subtracted=[_select_final_test("delay", UNPRACTISED)],
        ),
        Contrast(
            "Testing effect",
            "Delayed recall of tested pairs, minus that of pairs without practice.",
            added=[_select_final_test("delay", TESTED)],
            subtracted=[_select_final_test("delay", UNPRACTISED)],
        ),
        Contrast(
            "Crossover",
            "The advantage of restudy over testing in the immediate test, minus that in the delayed test. It counts "
            "only with a testing effect, since a floor after the delay also removes the advantage.",
            prerequisite="Testing effect",
            added=[_select_final_test("immediate", RESTUDIED), _select_final_test("delay", TESTED)],
            subtracted=[_select_final_test("immediate", TESTED), _select_final_test("delay", RESTUDIED)],
        ),
        Contrast(
            "Retest dependence",
            "Recall in the second practice test if the first was right, minus that if it was wrong.",
            added=[RETEST_AFTER_HIT],
            subtracted=[RETEST_AFTER_MISS],
        ),
    )

    def tabulate_counts(self, rows: pd.DataFrame) -> pd.DataFrame:
        counts = super().tabulate_counts(rows)
        pair_ids = counts.groupby(["unit", "cue", "target"]).ngroup()

        def get_test_scores(test_round: int) -> pd.Series:
            is_test = (counts["phase"] == "TestPractice") & (counts["round"] == test_round).fillna(False)
            return counts["hits"].where(is_test).groupby(pair_ids).transform("first")

        practice = counts["practice"].where(counts["practice"].isin([RESTUDIED, TESTED]), UNPRACTISED)
        return counts.assign(practice=practice, first_test=get_test_scores(1), second_test=get_test_scores(2))

    def build_sample(self, rows: pd.DataFrame, unit_count: int) -> Sample:
        sample = super().build_sample(rows, unit_count)
        if not unit_count:
            return sample
        is_delayed = np.isin(np.arange(unit_count), rows.loc[rows["group"] == "delay", "unit"])
        return replace(sample, strata=is_delayed.astype(int))


class FreeRecallMeasure(ProportionMeasure):
    """The practice list is in no cell, since it is neither restudied nor tested."""

    cells = tuple(
        *build_binned_cells(
            Panel(title, "Serial position", "Proportion recalled"),
            "position",
            POSITION_EDGES,
            phase=phase,
            practice=practice,
        )
        for title, phase, practice in (
            ("Practice recall", "Practice", TESTED),
            ("Final recall, restudied", "Final", RESTUDIED),
            ("Final recall, tested", "Final", TESTED),
        )
    )
    effects = (
        Contrast(
            "Primacy",
            "Practice recall of positions 1–3, minus that of positions 7–9.",
            added=[_select_practice_positions(1)],
            subtracted=[_select_practice_positions(7)],
        ),
        Contrast(
            "Recency",
            "Practice recall of positions 13–15, minus that of positions 7–9.",
            added=[_select_practice_positions(13)],
            subtracted=[_select_practice_positions(7)],
        ),
        Contrast(
            "Contiguity",
            "The probability that practice recall moves to a word 1 position away, minus that for one 3–5 away.",
            added=[{"transition_size": 1}],
            subtracted=[{"transition_size": range(3, 6)}],
        ),
    )

    def tabulate_counts(self, rows: pd.DataFrame) -> pd.DataFrame:
        words = super().tabulate_counts(rows)
        # The unit takes the role of the series, so that the counts keep it.
        transitions = count_transitions(words.assign(learner=words["unit"])[words["phase"] == "Practice"])
        transitions = transitions.rename(columns={"learner": "unit", "actual": "hits", "possible": "trials"})
        transitions["transition_size"] = transitions["serial_lag"].abs()
        word_columns = ["unit", "hits", "trials", "phase", "practice", "position"]
        return pd.concat([words[word_columns], transitions], ignore_index=True)

"""The working memory tasks of Wang et al. (2026).

A profile holds accuracy on the trials before the stop. So a responder with one fixed accuracy has a flat profile,
although its stops can resemble people's; how far each person got is left to Wang et al.'s score.
"""

from forgetlab.analysis.benchmark.measures.base import Panel
from forgetlab.analysis.benchmark.measures.proportions import (
    UNBOUNDED,
    Contrast,
    ProportionCell,
    ProportionMeasure,
    build_binned_cells,
)


class SpanMeasure(ProportionMeasure):
    wang_scale = 20
    effects = (
        Contrast(
            "Limit of span",
            "Recall of sequences of 2–4 digits, minus that of the longer ones up to the stop.",
            added=[{"length": range(2, 5)}],
            subtracted=[{"length": range(5, UNBOUNDED)}],
        ),
    )

    def __init__(self, min_pooled_length: int) -> None:
        """Lengths from `min_pooled_length`, which about half of the people reach, share the last cell."""
        edges = [*range(2, min_pooled_length + 1), UNBOUNDED]
        self.cells = build_binned_cells(Panel("Recall by length", "Digits"), "length", edges)


class NBackMeasure(ProportionMeasure):
    wang_scale = 1
    cells = tuple(
        *build_binned_cells(Panel(title, "n (letters back)"), "n_back", (1, 2, 3, 4), is_match=is_match)
        for title, is_match in (("Same letter", 1), ("Different letter", 0))
    )
    effects = (
        Contrast(
            "Load", "Accuracy at 1 back, minus that at 3 back.", added=[{"n_back": 1}], subtracted=[{"n_back": 3}]
        ),
    )


class RecognitionMeasure(ProportionMeasure):
    wang_scale = 100
    cells = (
        *build_binned_cells(Panel("Old words", "Lag"), "lag", (0, 1, 3, 7, 15, UNBOUNDED)),
        ProportionCell(Panel("New words", "Word"), "New", 0, {"foil": 1}),
    )
    effects = (
        Contrast(
            "Forgetting with lag",
            "Hits at lags 1–6, minus those at longer lags. Lag 0 is left out, since people miss immediate repeats.",
            added=[{"lag": range(1, 7)}],
            subtracted=[{"lag": range(7, UNBOUNDED)}],
        ),
    )


class VariableMappingMeasure(ProportionMeasure):
    wang_scale = 10
    cells = (
        *build_binned_cells(Panel("By number of names", "Names with a city"), "name_count", (1, 3, 5, 7, 11)),
        *build_binned_cells(Panel("By lag", "Lag"), "lag", (0, 1, 3, 7, UNBOUNDED)),
    )
    effects = (
        Contrast(
            "Forgetting with lag",
            "Accuracy at lags 0–2, minus that at longer lags.",
            added=[{"lag": range(3)}],
            subtracted=[{"lag": range(3, UNBOUNDED)}],
        ),
        Contrast(
            "Interference",
            "Accuracy while 1–2 names have a city, minus that while 5 or more have one.",
            added=[{"name_count": range(1, 3)}],
            subtracted=[{"name_count": range(5, UNBOUNDED)}],
        ),
    )

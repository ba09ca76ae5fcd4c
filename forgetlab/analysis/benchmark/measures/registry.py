"""The measure of each data set."""

from forgetlab.analysis.benchmark.measures.base import Measure
from forgetlab.analysis.benchmark.measures.drift import DriftMeasure
from forgetlab.analysis.benchmark.measures.hopper import CuedRecallMeasure, FreeRecallMeasure
from forgetlab.analysis.benchmark.measures.wang import (
    NBackMeasure,
    RecognitionMeasure,
    SpanMeasure,
    VariableMappingMeasure,
)
from forgetlab.core.errors import create_unknown_name_error

MEASURES: frozendict[str, Measure] = frozendict(
    {
        "hopper-cued-recall": CuedRecallMeasure(),
        "hopper-free-recall": FreeRecallMeasure(),
        "wang-digit-span": SpanMeasure(min_pooled_length=8),
        "wang-reverse-digit-span": SpanMeasure(min_pooled_length=7),
        "wang-n-back": NBackMeasure(),
        "wang-recognition": RecognitionMeasure(),
        "wang-variable-mapping": VariableMappingMeasure(),
        "foucault-probability": DriftMeasure("estimate_2", estimate_range=(0, 1), outcome_range=(1, 2)),
        "foucault-position": DriftMeasure("estimate", estimate_range=(0, 100), outcome_range=(0, 100)),
    }
)


def get_measure(dataset_name: str) -> Measure:
    if dataset_name not in MEASURES:
        raise create_unknown_name_error("data set", dataset_name, MEASURES)
    return MEASURES[dataset_name]

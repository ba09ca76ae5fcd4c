"""Agreement between people and a model, probe by probe."""

import pandas as pd

from forgetlab.analysis.benchmark.measures.base import Measure
from forgetlab.analysis.benchmark.results import Estimate


def compute_item_agreement(measure: Measure, people_rows: pd.DataFrame, model_rows: pd.DataFrame) -> Estimate:
    """Return the correlation of the two series' answers to the same probes, beyond what lag explains.

    Both are responses of one study, with their excluded rows; `model_rows` is one run. The value is None if they share
    no probe, or if lag explains all of either series' answers.
    """
    shared_people_rows = people_rows[people_rows["script"].isin(model_rows["script"])]
    if shared_people_rows.empty:
        return Estimate()
    return measure.estimate_agreement(shared_people_rows, model_rows)

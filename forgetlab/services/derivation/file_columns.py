"""The response columns that come from an imported file. They are stored in the `detail` of the imported records."""

import json
from functools import cache

import numpy as np
import pandas as pd

from forgetlab.services.derivation.columns import MATCHED_EXCLUSION_PREFIX
from forgetlab.services.imported_columns import name_imported_columns

PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?"


def parse_details(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the text columns in the details `rows["given"]`, by key.

    In place, add `file_keys` to `rows`, and replace its `correct` and `delay_s` where the file has them.
    """
    codes, detail_texts = pd.factorize(rows["given"])
    details = json.loads(f"[{','.join(detail_texts.tolist())}]")

    def expand_values(values: list[object], dtype: str) -> pd.Series:
        return pd.Series(pd.Series(values, dtype=dtype).array.take(codes, allow_fill=True), rows.index)

    key_tuples = list(map(tuple, details))
    rows["file_keys"] = expand_values(list(map(cache(json.dumps), key_tuples)), "str")
    columns = {}
    for key in dict.fromkeys([*keys for keys in dict.fromkeys(key_tuples)]):
        values = [detail.get(key) for detail in details]
        if key in ("correct", "delay_s"):
            numbers = expand_values(values, "float")
            rows[key] = numbers.where(numbers.notna(), rows.get(key))
        else:
            columns[key] = expand_values(values, "str")
    return columns


def build_file_columns(probes: pd.DataFrame, text_columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Name and type the columns of `parse_details`, in the order in which their keys first occur.

    `probes` has `script`, `trial`, `is_human`, `excluded` and `file_keys`. An evaluated run gets a column's value if
    all human rows with the same script and trial agree on it.
    """
    if not text_columns:
        return {}
    keys = dict.fromkeys([*json.loads(text) for text in probes["file_keys"].dropna().unique()])
    is_imported, columns = probes["file_keys"].notna(), {}
    for key, name in name_imported_columns([key for key in keys if key in text_columns]).items():
        codes, distinct_texts = pd.factorize(text_columns[key])
        values = pd.Series(np.asarray(distinct_texts), dtype="str")
        if name != "excluded" and values.str.fullmatch(PLAIN_NUMBER).all():
            values = pd.to_numeric(values).convert_dtypes()
        cells = pd.Series(values.array.take(codes, allow_fill=True), copy=False)
        if name == "excluded":
            cells = _merge_exclusions(probes, cells)
        elif not is_imported.all():
            cells_by_probe = cells.where(probes["is_human"]).groupby([probes["script"], probes["trial"]])
            agreed_values = cells_by_probe.transform("first").where(cells_by_probe.transform("nunique") == 1)
            cells = cells.where(is_imported, agreed_values)
        columns[name] = cells
    return columns


def _merge_exclusions(probes: pd.DataFrame, imported_reasons: pd.Series) -> pd.Series:
    """Add imported_reasons to probes["excluded"], and exclude a model row if all of its matched human rows are."""
    reasons, is_human = probes["excluded"].fillna(imported_reasons), probes["is_human"]
    if is_human.all():
        return reasons
    probe_keys = [probes["script"], probes["trial"]]
    has_included_human = (is_human & reasons.isna()).groupby(probe_keys).transform("any")
    matched_reasons = MATCHED_EXCLUSION_PREFIX + reasons.where(is_human).groupby(probe_keys).transform("first")
    return reasons.fillna(matched_reasons.mask(has_included_human))

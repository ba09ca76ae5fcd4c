import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from forgetlab.analysis.row_filter import filter_rows, find_changed_rows

ROWS = st.lists(st.tuples(st.sampled_from([None, 1, 2]), st.sampled_from([None, "a", "b"]), st.booleans()), max_size=8)


def build_frame(rows):
    frame = pd.DataFrame(rows, range(10, 10 + len(rows)), ["run", "condition", "is_kept"], object)
    frame = frame.astype({"run": "Int64", "condition": "str", "is_kept": bool})
    return frame.assign(group=frame["condition"].astype("category"), server=pd.Series(dtype="str"))


@given(ROWS)
def test_filter_rows_equals_boolean_indexing(rows):
    frame = build_frame(rows)
    pd.testing.assert_frame_equal(filter_rows(frame, frame["is_kept"]), frame[frame["is_kept"]])


@given(ROWS)
def test_find_changed_rows_treats_missing_values_as_equal(rows):
    expected = [index for index, row in enumerate(rows) if index == 0 or row[:2] != rows[index - 1][:2]]
    assert find_changed_rows(build_frame(rows), ["run", "condition", "group"]).tolist() == expected

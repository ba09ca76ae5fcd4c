import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from forgetlab.services.derivation.segments import (
    ATTEMPT_SCHEMA,
    concatenate_segments,
    create_segment,
    parse_table,
    serialize_table,
)

TAG_VALUES = st.sampled_from([None, 3, 2.5, 4.0, "3", "red", True])


def create_tagged_segment(values):
    """None stands for a target without the tag."""
    targets = pd.DataFrame([{} if value is None else {"tag:level": value} for value in values], range(len(values)))
    attempts = pd.DataFrame(columns=ATTEMPT_SCHEMA.names)
    return create_segment(attempts, targets.iloc[:, :0].assign(trial=0), dict(targets.items()))


@given(st.lists(st.lists(TAG_VALUES, min_size=1, max_size=3), min_size=2, max_size=3))
def test_tag_values_and_type_do_not_depend_on_segment_boundaries(value_lists):
    segment = concatenate_segments([create_tagged_segment(values) for values in value_lists])
    expected_rows = create_tagged_segment([*values for values in value_lists]).rows
    rows = parse_table(serialize_table(segment.rows))
    assert rows.schema == expected_rows.schema
    assert rows.to_pylist() == expected_rows.to_pylist()

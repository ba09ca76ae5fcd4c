"""Rectangular and ragged files have different parsers, which must agree."""

import pandas as pd
import pytest

from forgetlab import UserError
from forgetlab.core.tables import delimited, parse_numbers, read_table


def test_quoted_crlf_survives_at_any_block_boundary(monkeypatch):
    for block_bytes in range(12, 24):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
        table = read_table(b'a,b\r\n1,2\r\n3,"x\r\ny"\r\n4,5\r\n', "trials.csv")
        assert table["b"].tolist() == ["2", "x\r\ny", "5"]


def test_unclosed_quotation_mark_in_last_column_is_an_error():
    with pytest.raises(UserError, match="EOF inside string"):
        read_table(b'a,b\n1,"x\n2,y\n', "trials.csv")


@pytest.mark.parametrize("last_line", [b"3,4\n", b"3\n"], ids=["rectangular", "ragged"])
def test_blank_lines_count_in_row_numbers(last_line):
    assert read_table(b"a,b\n\n1,2\n\n" + last_line, "trials.csv").index.tolist() == [3, 5]


def test_error_in_long_column_names_first_invalid_row():
    cells = pd.Series(["1", "2"] * 1000 + ["-nan", "x", "-nan"], dtype="str", name="lag")
    with pytest.raises(UserError, match="Row 2000 of the column lag holds '-nan'"):
        parse_numbers(cells)

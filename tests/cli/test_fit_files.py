import gzip
import json
import lzma

import pandas as pd
import pytest
from typer.testing import CliRunner

import forgetlab
from forgetlab.analysis.retention import points
from forgetlab.cli import app

TRIAL_ROWS = "".join(
    f"{lag},{int(index < hit_count)}\n" for lag, hit_count in {1: 6, 4: 4, 16: 2}.items() for index in range(7)
)


def run_fit(path, *options):
    result = CliRunner().invoke(
        app, ["fit", str(path), "--curve", "constant", "--json", *options], catch_exceptions=False
    )
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize(("name", "compress"), [("a.csv.gz", gzip.compress), ("a.csv.xz", lzma.compress)])
def test_fit_reads_compressed_file(tmp_path, name, compress):
    (tmp_path / name).write_bytes(compress(f"lag,correct\n{TRIAL_ROWS}".encode()))
    (fit,), _ = run_fit(tmp_path / name)
    assert (fit["n"], *fit["params"].values()) == pytest.approx((21, 12 / 21), abs=1e-4)


def test_fit_takes_outcome_column_and_header_row(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"age_days,score\nage_days,points\n{TRIAL_ROWS}")
    (fit,), _ = run_fit(path, "--time", "age_days", "--correct", "points", "--header-row", "2")
    assert (fit["n"], *fit["params"].values()) == pytest.approx((21, 12 / 21), abs=1e-4)
    with pytest.raises(forgetlab.UserError, match="--correct COLUMN"):
        run_fit(path, "--time", "age_days", "--header-row", "2")


def test_correct_parameter_overrides_columns_with_default_names():
    trials = pd.DataFrame({"lag": [1, 2, 3, 4], "correct": "otter", "value": 9, "score": [1, 1, 1, 0]})
    (params,) = forgetlab.fit_curves(trials, "constant", correct="score")["params"]
    assert list(params.values()) == pytest.approx([0.75], abs=1e-4)


def test_trials_with_equal_lags_are_pooled():
    trials = pd.DataFrame({"lag": [1, 2, 1, 1, None, 1], "correct": [1, 0, 0, 1, 1, 1]})
    result = points.extract_points(trials, [])
    assert result.table[["t", "value", "n"]].to_numpy().tolist() == [[1, 0.75, 4], [2, 0, 1]]
    assert result.incomplete_row_count == 1


def test_fit_splits_directory_by_file_and_lists_empty_file(tmp_path):
    for name, text in {"a": f"lag,correct\n{TRIAL_ROWS}", "b": "lag,correct\n1,1\n2,0\n", "c": ""}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    fits, messages = run_fit(tmp_path, "--by", "file")
    assert [(fit["file"][-5:], fit["n"]) for fit in fits] == [("a.csv", 21), ("b.csv", 2)]
    assert "c.csv: it is empty" in messages
    (tmp_path / "c.csv").write_text("lag,correct\n1,maybe\n")
    with pytest.raises(forgetlab.UserError, match=r"Row 2 \(.*c.csv\) of the column correct holds 'maybe'"):
        run_fit(tmp_path)

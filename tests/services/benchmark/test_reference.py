"""The shipped results, and the guard that ties the parser's source to its revision."""

import ast
from pathlib import Path

from pytest import approx

import forgetlab
from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import DATASETS
from forgetlab.models.spec import PERFECT_READER
from forgetlab.reports.benchmark_summary import format_headline_table
from forgetlab.services.benchmark.planning import DEFAULT_SIZES
from forgetlab.services.benchmark.reference import load_reference_results
from forgetlab.services.benchmark.scorecards import DatasetScorer
from forgetlab.services.benchmark.versions import Versions
from forgetlab.services.run_status import MEASUREMENT_VERSION
from tests.support.datasets import load_test_dataset

PARSER_PATTERNS = ("replies/*.py", "answer_types/*.py")
PARSER_DIGESTS = {1: "c5ca71577954"}
"""By MEASUREMENT_VERSION."""


def test_shipped_versions_equal_those_computed_today(shared):
    """After a failure, run the `command` of the shipped rows again."""
    for name, dataset in DATASETS.items():
        load_test_dataset(shared, name)
        scorer = DatasetScorer(dataset)
        rows = [row for row in load_reference_results() if row.dataset == name]
        assert {(PERFECT_READER, DEFAULT_SIZES[name])} <= {(row.model, row.size) for row in rows}
        for size, wording, *versions in {
            (row.size, row.wording, row.benchmark_version, row.data_version) for row in rows
        }:
            assert scorer.compute_current_versions(size, wording) == Versions(*versions), name


def test_shipped_reader_row_reproduces(shared):
    name, memory = "wang-variable-mapping", "pmp:k=10,rate=0.15"
    shipped_rows = forgetlab.run_benchmark(dataset=name).set_index(["model", "memory"])
    load_test_dataset(shared, name)
    row = forgetlab.run_benchmark(PERFECT_READER, memory=memory, dataset=name).iloc[0]

    columns = ["benchmark_version", "verdict", "distance", "distance_low", "ceiling", "wang_score", "agreement"]
    expected = shipped_rows.loc[[(PERFECT_READER, memory)], columns].iloc[0].to_dict()
    assert row[columns].to_dict() == approx(expected, abs=1e-4, nan_ok=True)


def test_readme_has_the_shipped_headline_table():
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    assert format_headline_table(load_reference_results()) in readme


def strip_docstrings(source):
    """Return `source` without its comments, docstrings and formatting."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def test_parser_source_matches_its_revision():
    directory = Path(forgetlab.__file__).parent / "trials"
    paths = sorted([*directory.glob(pattern) for pattern in PARSER_PATTERNS])
    digest = compute_digest([strip_docstrings(path.read_text("utf-8")) for path in paths])[:12]
    assert digest == PARSER_DIGESTS.get(MEASUREMENT_VERSION), (
        "The reply parser has changed. If it can read any reply differently, raise MEASUREMENT_VERSION, which is part "
        "of every benchmark_version, and make the reference results again. Then record the new digest here."
    )

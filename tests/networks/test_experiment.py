import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from forgetlab import UserError
from forgetlab.cli import app
from forgetlab.networks.mnist import compute_gradients, create_perceptron, space_reviews_evenly
from forgetlab.reports.networks import _build_forgetting_sections
from tests.support.app_pages import click_button, open_page


def test_gradients_match_autograd():
    model, images, labels = create_perceptron(0), torch.randn(9, 784), torch.arange(9)
    expected = torch.autograd.grad(torch.nn.functional.cross_entropy(model(images), labels), list(model.parameters()))
    compute_gradients(list(model[::2]), images, labels)
    torch.testing.assert_close([parameter.grad for parameter in model.parameters()], list(expected))


def test_fixed_reviews_keep_lengths_and_are_evenly_spaced():
    threshold_epochs = [{"reviewed": [8] if epoch in (2, 4, 5) else []} for epoch in range(13)]
    assert [epoch for epoch, labels in enumerate(space_reviews_evenly(threshold_epochs)) if labels] == [4, 8, 9]


def test_command_trains_all_control_schedules(shared, monkeypatch, tmp_path):
    monkeypatch.setenv("FORGETLAB_DATASETS", str(shared))
    options = "--pretraining 2 --epochs 6 --review-epochs 4 --threshold 0.95 --late 4 --controls"
    output = CliRunner().invoke(app, f"network {options} -o {tmp_path}/a.csv", catch_exceptions=False).stdout
    rows = pd.read_csv(tmp_path / "a.csv")
    assert rows.groupby("schedule").size().to_dict() == {"none": 70, "threshold": 50, "fixed": 50, "late": 50}
    rows_of_eight = dict(list(rows[rows["label"] == 8].groupby("schedule")))
    assert rows_of_eight["none"]["examples"].sum() == 0 and rows_of_eight["none"]["accuracy"].iloc[-1] < 0.1
    assert (
        rows_of_eight["fixed"]["examples"].sum()
        == pytest.approx(rows_of_eight["threshold"]["examples"].sum(), abs=2)
        != 0
    )
    assert rows_of_eight["late"]["reviewed"].tolist() == [0, 0, 0, 0, 1]
    assert rows_of_eight["late"]["recall"].tolist()[:4] == rows_of_eight["none"]["recall"].tolist()[:4]
    assert "Which curve?" in output and len(open_page("networks").subheader) == 7


def test_page_starts_experiment(shared, monkeypatch):
    monkeypatch.setenv("FORGETLAB_DATASETS", str(shared))
    page = open_page("networks")
    click_button(page, "Start")
    assert "without 8" in page.selectbox[0].options[0]


def test_experiment_with_too_few_epochs_reports_missing_curve():
    (section,) = _build_forgetting_sections(pd.DataFrame({"seed": 0, "label": 8, "epoch": [0, 1, 2]}), 2)
    assert "too short for a forgetting curve: it has 2 epochs" in section.findings[0] and section.chart is None


def test_directory_without_mnist_raises_user_error(monkeypatch, tmp_path):
    monkeypatch.setenv("FORGETLAB_DATASETS", str(tmp_path))
    with pytest.raises(UserError, match="has no file mnist/"):
        CliRunner().invoke(app, "network", catch_exceptions=False)

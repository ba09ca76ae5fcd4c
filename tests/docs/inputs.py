"""The files and variables that each page's examples assume. All data here are model-written or simulated."""

import json
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
lazy import torch
lazy from lightning import LightningModule
lazy from lightning import Trainer as LightningTrainer

import forgetlab
from tests.docs.manual import ROOT, list_blocks
from tests.support.simulation import simulate_drift_estimates
from tests.support.window_study import look_up_partner

LAGS = (0, 1, 3, 9, 27)


def build_trials():
    """Return three people's tests. They are right at lags below 4, and person 1 also at 9."""
    rows = [(subject, lag, int(lag < 4 or (subject, lag) == (1, 9))) for subject in (1, 2, 3) for lag in LAGS]
    return pd.DataFrame(rows, columns=["subject", "lag", "correct"]).assign(group="young", phase="main", task="test")


def _save_first_block(page, language, name):
    Path(name).write_text(next(text for other, text in list_blocks(page) if other == language))


def _write_import_files():
    trials = build_trials()
    Path("results").mkdir()
    for subject, rows in trials.groupby("subject"):
        rows.to_csv(f"results/{subject}.csv", index=False)
    trials.assign(key_press=50 - trials["correct"], expected_key=1).drop(columns="correct").to_csv(
        "keys.csv", index=False
    )
    pd.DataFrame({"lag": LAGS, "rating": [4, 3, 3, 2, 1]}).to_csv("cards.csv", index=False)


def _write_archive():
    build_trials().rename(columns={"lag": "age_days", "correct": "score"}).to_excel("a.xlsx", sheet_name="Main")
    with zipfile.ZipFile("results.zip", "w") as archive:
        archive.write("a.xlsx")


def _write_replay_files(shared):
    Path("recalls.csv").write_text(
        "subject,list,position,trial_type,item\n1,1,1,study,otter\n1,1,2,study,heron\n1,1,1,recall,heron\n"
    )
    trials = [{"list": 1, "word": "otter"}, {"list": 1, "word": "heron"}, {"list": 1, "typed": ["heron"]}]
    Path("w01.json").write_text(json.dumps({"workerId": "w01", "data": [{"trialdata": trial} for trial in trials]}))
    Path("names.csv").write_text(
        "participant,show,options,target,item,answer\n"
        "p1,otter|Ben,,,otter,\np1,heron|Ivy,,,heron,\np1,otter,Sam|Ben|Ivy,Ben,otter,Ivy\n"
    )
    for name in ("wang_2026_recognition.csv", "foucault_2024_probability.csv"):
        shutil.copy(shared / "human" / name, name)


def _build_training_variables():
    class Classifier(LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(*(torch.nn.Linear(10, 10) for _ in range(7)))

        def forward(self, inputs):
            return self.layers(inputs)

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    def train_one_epoch(model, loader):
        optimizer = model.configure_optimizers()
        for batch in loader:
            optimizer.zero_grad()
            model.training_step(batch).backward()
            optimizer.step()

    def create_trainer(callbacks):
        return LightningTrainer(callbacks=callbacks, max_epochs=1, logger=False, enable_checkpointing=False)

    torch.manual_seed(0)
    labels = torch.arange(10).repeat(2)
    inputs = torch.eye(10)[labels]
    return {
        "model": Classifier(),
        "held_inputs": inputs,
        "held_labels": labels,
        "train_labels": labels,
        "train_set": torch.utils.data.TensorDataset(inputs, labels),
        "train_one_epoch": train_one_epoch,
        "DataLoader": torch.utils.data.DataLoader,
        "Trainer": create_trainer,
    }


def prepare_inputs(page, shared):
    """Write the files of `page` into the working directory, and return the variables of its Python blocks."""
    variables = {"forgetlab": forgetlab, "study": forgetlab.open_study("pilot"), "trials": build_trials()}
    variables |= dict.fromkeys(("my_agent", "agent_a", "agent_b"), look_up_partner)
    variables["client"] = SimpleNamespace(complete=look_up_partner)
    match page:
        case "analysis.md":
            build_trials().to_csv("savings.csv", index=False)
        case "drift.md":
            simulate_drift_estimates("bernoulli", 0.8, people=2, sequences=2).to_csv("estimates.csv", index=False)
            dice = forgetlab.create_study({"name": "dice", "task": {"kind": "die", "steps": 30}})
            dice.run("builtin:perfect-reader", memory="window:k=5", scripts=2)
        case "fair-test.md":
            _save_first_block(page, "python", "distinct.py")
        case "files.md":
            _write_archive()
        case "importing.md":
            _write_import_files()
        case "networks.md":
            variables |= _build_training_variables()
        case "participants.md":
            _save_first_block(page, "toml", "overnight.toml")
        case "plugins.md":
            shutil.copytree(ROOT / "docs/example_plugin", "docs/example_plugin")
        case "replay.md":
            _write_replay_files(shared)
    return variables

"""Each loaded data set gives the figures of the reference data's README, and the perfect reader replays it."""

import pandas as pd
import pytest

import forgetlab
from forgetlab.services.datasets import list_dataset_participants
from forgetlab.services.run_status import list_runs
from forgetlab.services.scripts import load_events
from forgetlab.services.studies import get_study
from forgetlab.store.database import begin_read
from forgetlab.store.imports import get_script_ids
from tests.support.datasets import load_test_dataset
from tests.support.replay import PERFECT_READER

REPLAYED_SCRIPT_COUNT = 2


def load_rows_in_fixed_order(study, participant_count):
    """Return the responses, after checking that script k is the k-th participant's and nobody else's."""
    rows, participants = study.load_responses(), list_dataset_participants(study.name)
    assert len(set(participants)) == rows["participant"].nunique() == participant_count
    expected_participants = [participants[(script - 1) % participant_count] for script in rows["script"].tolist()]
    assert rows["participant"].tolist() == expected_participants
    assert rows["excluded"].isna().all()
    return rows


def replay_first_scripts(study):
    study.run(model=PERFECT_READER, memory="full", script_limit=REPLAYED_SCRIPT_COUNT)
    return study.load_responses().query("population == 'model'")


def list_source_ids(study):
    ids = study.load_participants(ids=True).set_index("participant")["recruiter_id"]
    return ids.loc[list_dataset_participants(study.name)].tolist()


def test_hopper_cued_recall_gives_the_ten_effects(shared):
    study = load_test_dataset(shared, "hopper-cued-recall")
    assert list_runs() == []
    rows = load_rows_in_fixed_order(study, 83).fillna({"practice": "none"})
    with begin_read() as connection:
        script_ids = get_script_ids(connection, get_study(study.name).id).values()
    assert sum(not event.practice for _, events in load_events(list(script_ids)) for event in events) == 38_180
    groups = rows.groupby("script")["group"].first()
    assert groups.value_counts().to_dict() == {"immediate": 39, "delay": 44}
    assert groups.tolist()[:78] == ["delay", "immediate"] * 39
    assert list_source_ids(study)[:4] == ["19", "2", "84", "75"]  # Another order would change every benchmark result.
    assert rows.groupby("phase")["correct"].agg(["sum", "size"]).to_numpy().tolist() == [[3992, 8300], [3940, 6640]]
    final_means = rows.query("phase == 'Final'").groupby(["group", "practice"])["correct"].mean().astype(float)
    assert final_means["immediate"].round(3).to_dict() == {"none": 0.594, "S": 0.827, "T": 0.629}
    assert final_means["delay"].round(3).to_dict() == {"none": 0.267, "S": 0.417, "T": 0.447}
    pairs = rows.fillna({"round": 3}).pivot(index=["participant", "group", "cue"], columns="round", values="correct")
    first, second, final = (pairs.iloc[:, index].astype(float) for index in range(3))
    delayed_final = final[second == 1].xs("delay", level="group")
    effects = [first.mean(), second[first == 1].mean(), second[first == 0].mean(), delayed_final.mean()]
    assert effects == pytest.approx([0.590, 0.972, 0.058, 0.782], abs=0.0005)
    assert replay_first_scripts(study)["correct"].sum() == REPLAYED_SCRIPT_COUNT * (8300 + 6640) / 83


def test_hopper_free_recall_gives_the_reference_means(shared):
    study = load_test_dataset(shared, "hopper-free-recall")
    rows = load_rows_in_fixed_order(study, 34).query("list > 0")
    final_counts = rows.query("phase == 'Final'").groupby(["participant", "practice"]).size()
    assert final_counts.tolist() == [4 * 15] * 2 * 34
    means = rows.groupby(["phase", "practice"])["correct"].mean().astype(float).round(3)
    assert means.to_dict() == {("Practice", "T"): 0.600, ("Final", "S"): 0.786, ("Final", "T"): 0.572}
    assert (rows["prior_lists"] == rows["list"]).all()
    assert replay_first_scripts(study)["correct"].mean() == 1


@pytest.mark.parametrize(
    ("name", "scale", "expected_mean", "perfect_score"),
    [
        ("wang-digit-span", 20, 0.3445, 20),
        ("wang-reverse-digit-span", 20, 0.2565, 20),
        ("wang-n-back", 1, 0.8771, 1),
        ("wang-recognition", 100, 0.3515, 200),
        ("wang-variable-mapping", 10, 0.6710, 10),
    ],
)
def test_wang_gives_the_reference_mean(shared, name, scale, expected_mean, perfect_score):
    study = load_test_dataset(shared, name)
    rows = load_rows_in_fixed_order(study, 100)
    scores = rows.groupby("participant").size() if name == "wang-recognition" else study.load_scores()["score"]
    assert scores.mean() / scale == pytest.approx(expected_mean, abs=0.00005)
    assert replay_first_scripts(study)["correct"].mean() == 1
    generated_study = forgetlab.open_study(f"{name}-generated")
    generated_study.run(model=PERFECT_READER, memory="full", scripts=1)
    assert generated_study.load_scores()["score"].tolist() == [perfect_score]


@pytest.mark.parametrize(
    ("name", "sequence_count", "expected_gammas"),
    [
        ("probability", 22, [0.887, 0.818, 0.858, 0.678, 0.900, 0.893, 0.840, 0.877, 0.802, 0.861]),
        ("position", 10, [0.042, 0.083, 0.153, 0.073, 0.102, 0.186, 0.262, 0.080, 0.094, 0.108]),
    ],
)
def test_foucault_gives_the_reference_discounts(shared, name, sequence_count, expected_gammas):
    study = load_test_dataset(shared, f"foucault-{name}")
    rows = load_rows_in_fixed_order(study, 20)
    assert rows.groupby("script").size().tolist() == [75] * 20 * sequence_count
    assert rows.query("script <= 20").groupby("script")["outcome"].agg(tuple).nunique() == 20
    participants = pd.Series(list_dataset_participants(study.name), list(map(int, list_source_ids(study))))
    first_ten = participants.loc[range(1, 11)].tolist()
    gammas = study.fit_gamma(by="participant", where={"participant": first_ten}).set_index("participant")["gamma"]
    assert gammas.loc[first_ten].tolist() == pytest.approx(expected_gammas, abs=0.001)

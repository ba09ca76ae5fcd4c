"""Paired associates, from a model-written file."""

from tests.support.replay import import_table


def test_pair_lags_ignore_other_cues_and_tests_without_feedback():
    text = "participant,cue,target,answer,phase\np,oak,jar,,s\np,elm,jar,,s\np,oak,jar,jar,t\np,elm,jar,,s\n"
    text += "p,oak,jar,,t\np,elm,jar,jar,t"
    study, _ = import_table(text, "paired-associates", study_rows="phase=s")
    assert study.load_responses()[["lag", "correct"]].to_numpy().tolist() == [[1, 1], [3, 0], [1, 1]]

import pytest

from forgetlab.evaluation.evaluate import evaluate_script, reconstruct_prompts
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import build_study
from tests.support.fake_models import LookupModel


def evaluate_generated_script(model, memory, script_number=1, **task_settings):
    study = build_study(task=task_settings, model=[{"name": "m", "memory": memory}])
    (script,) = study.generate_scripts(script_number, load_nouns())
    ((run_spec, _),) = study.list_run_specs()
    return run_spec, script, evaluate_script(model, run_spec, script)


@pytest.mark.parametrize("feedback", [True, False])
def test_prompt_history_matches_stimuli_before_probe(feedback):
    model = LookupModel()
    run_spec, script, records = evaluate_generated_script(model, "full", feedback=feedback)
    for record, query in zip(records, model.asked, strict=True):
        assert reconstruct_prompts(run_spec, script, [record])[0] == query.context
        earlier_events = [event for event in script.events[: record.trial] if event.show]
        presented_words = [word for event in earlier_events for word in (*event.show, event.feedback) if word]
        prompt_words = [word for line in query.context.splitlines()[2:] for word in line.split()[1:] if word != "-"]
        assert prompt_words == [*presented_words, *script.events[record.trial].show]


def test_memory_policy_never_drops_practice():
    model = LookupModel()
    evaluate_generated_script(model, "window:k=0")
    assert {len(query.context.splitlines()) for query in model.asked} == {2 + 8 + 1}


def test_135m_model_recalls_recent_pairs_with_full_context(smol):
    hits_by_lag = {0: [], 1: [], 2: []}
    for script_number in range(1, 9):
        _, script, records = evaluate_generated_script(
            smol, "full", script_number, lags=[0, 1, 2, 4, 7, 12, 21], probes_per_lag=4
        )
        for record in records:
            (target,) = script.events[record.trial].targets
            hits_by_lag.get(target.lags[0], []).append(record.answer == target.text)
    assert all(sum(hits) / len(hits) > 0.7 for hits in hits_by_lag.values())

import tomllib

import pytest

from forgetlab import UserError
from forgetlab.core.hashing import compute_digest
from forgetlab.evaluation.spec import get_settings_columns
from forgetlab.services.experiment_specs import build_reasoning_spec
from forgetlab.services.runs import build_model_sweeps
from forgetlab.study.spec import Study
from tests.support.factories import build_study

SHARED_PREFIX = "You are a participant in a study of memory. "
SETTINGS = [
    {},
    {"system_prompt": f"{SHARED_PREFIX}Be terse."},
    {"system_prompt": f"{SHARED_PREFIX}Be careful."},
    {"temperature": 1},
    {"temperature": 0.7},
    {"max_tokens": 50},
    {"thinking": True},
    {"thinking": False},
    {"extra_body": {"stop": ["\n"], "chat_template_kwargs": {"style": "a"}}},
    {"extra_body": {"stop": ["\n"], "chat_template_kwargs": {"style": "b"}}},
]


def list_run_specs(*models):
    study = build_study(model=[{"name": "m", "memory": "full"} | model for model in models])
    return [run_spec for run_spec, _ in study.list_run_specs()]


def test_each_setting_gives_distinct_key_label_and_columns():
    run_specs = list_run_specs(*SETTINGS)
    assert len({run_spec.source for run_spec in run_specs}) == len(SETTINGS)
    assert len({run_spec.describe_variant() for run_spec in run_specs}) == len(SETTINGS)
    assert len({compute_digest(get_settings_columns(run_spec)) for run_spec in run_specs}) == len(SETTINGS)


def test_default_settings_are_left_out_of_key():
    stated_defaults = {"system_prompt": "", "thinking": "auto", "extra_body": {}}
    (run_spec,) = list_run_specs({}, stated_defaults)
    released_fields = {"name", "revision", "precision", "chat", "server", "key_variable", "concurrency"}
    assert run_spec.source.model_dump().keys() == released_fields


def test_settings_survive_toml_round_trip():
    study = build_study(model=[{"name": "m"} | settings for settings in SETTINGS])
    assert Study.model_validate(tomllib.loads(study.to_toml())).model == study.model
    assert study.model[-1].extra_body["stop"] == ["\n"]


def test_sampled_runs_vary_by_seed():
    assert [len(list_run_specs({"seed": [1, 2], "temperature": value})) for value in (0, 0.5)] == [1, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extra_body": {"Messages": []}}, "'Messages' cannot be overridden"),
        ({"extra_body": '{"model": "other"}'}, "'model' cannot be overridden"),
        ({"extra_body": {"provider": {"apiKey": "hidden"}}}, "'apiKey' appears to hold a credential"),
        ({"extra_body": {"user": "sk-hidden-0123456789abcdef"}}, "'user' appears to hold a credential"),
        ({"extra_body": "{top_k: 1}"}, "not valid JSON"),
        ({"extra_body": '{"top_k": null}'}, "'top_k' must be text"),
        ({"extra_body": {"user": "x" * 10_000}}, "10,000 characters"),
        ({"system_prompt": "x" * 20_001}, "system_prompt"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": True}, "give a number"),
        ({"thinking": "maybe"}, "thinking"),
    ],
)
def test_invalid_setting_is_rejected(settings, message):
    with pytest.raises(UserError, match=message) as error:
        build_model_sweeps(["m"], **settings)
    assert "hidden" not in str(error.value)


def test_function_rejects_reply_settings():
    with pytest.raises(UserError, match="temperature cannot apply to the Python function"):
        build_model_sweeps(["python:f"], temperature=1)


def test_chat_wording_is_default_unless_model_is_stored_with_plain():
    sweeps = build_model_sweeps(["m"], chat=True)
    assert build_study().add_sweeps(sweeps).model[0].wording == ("chat",)
    released_study = build_study(default_wording="plain", model=[{"name": "m", "chat": True, "wording": "plain"}])
    assert released_study.add_sweeps(sweeps).model == released_study.model


def test_reasoning_spec_keeps_its_own_temperature_and_trace_limit():
    spec = build_reasoning_spec("gsm8k", "m", temperature=0.2, max_tokens=64, thinking="off")
    assert (spec.temperature, spec.max_tokens) == (0.2, 64)
    assert spec.source.describe_reply_settings() == ["thinking off"]
    assert build_reasoning_spec("planning", "m", max_tokens=64).source.max_tokens == 64

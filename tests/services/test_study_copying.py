import pytest

import forgetlab
from forgetlab.core.errors import UserError
from forgetlab.services.run_status import list_runs
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.sharing import share_study
from forgetlab.services.studies import get_study, is_design_frozen, list_study_names
from tests.support.commands import invoke_command
from tests.support.factories import create_test_study, simulate_participant

MODELS = [
    {"name": "local", "memory": "full", "scripts": 5},
    {"name": "paid", "server": "http://127.0.0.1:9459/v1", "memory": "full", "scripts": 5},
]


def test_copy_has_same_scripts_without_data_secrets_or_pending_runs(capsys):
    create_test_study(
        seed=7,
        model=MODELS,
        visit={"consent": "Terms", "debrief": "Your code is C0DE42."},
        recruitment={"service": "prolific", "completion_codes": ["C0DE42"], "max_participants": 30},
    )
    simulate_participant(identity="a" * 24)
    share_study("pilot")
    original = get_study("pilot")

    assert forgetlab.open_study("pilot").copy("second").load_participants().empty
    copy = get_study("second")
    assert [*load_numbered_scripts("second", 1).values()] == [*load_numbered_scripts("pilot", 1).values()]
    assert (copy.study.visit.consent, copy.study.recruitment.max_participants) == ("Terms", 30)
    assert "C0DE42" not in copy.study.to_toml()
    assert copy.share_key is None and copy.preview_key != original.preview_key
    assert [(run.plan.source.name, run.missing) for run in list_runs("second")] == [("local", set())]
    assert not is_design_frozen("second") and get_study("pilot") == original
    notes = capsys.readouterr().err
    assert all(text in notes for text in ("Completion codes", "set it to prolific", "[removed]", "cost money: paid"))


def test_copy_command_prints_link_and_rejects_invalid_names():
    create_test_study()
    assert invoke_command("study", "copy", "pilot", "second").endswith("/take/second\n")
    for name, message in (("PILOT", "already a study"), ("a b", "letters, digits")):
        with pytest.raises(UserError, match=message):
            invoke_command("study", "copy", "pilot", name)
    assert list_study_names() == ["second", "pilot"]

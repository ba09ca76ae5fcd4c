import pytest

from forgetlab.core.errors import UserError
from forgetlab.evaluation.evaluate import evaluate_script, reconstruct_prompts
from forgetlab.services.preview import build_task_preview, find_script_number
from forgetlab.web.components.preview import format_screen
from tests.support.factories import SMALL_TASKS, build_study
from tests.support.fake_models import FirstOptionModel

MARKUP_TABLE = """show,question,options,target,feedback,item
$cue|<b>5$</b>,,,,,a
$cue,Was it ${x}?,<b>5$</b>|**6**,<b>5$</b>,yes,a
$cue,,,<b>5$</b>,,a"""


@pytest.mark.parametrize("kind", SMALL_TASKS)
def test_preview_prompt_equals_evaluated_prompt(kind):
    model = {"name": "m", "memory": "full", "wording": "numbered", "filler": 0}
    study = build_study(task=[SMALL_TASKS[kind]], model=[model])
    preview, ((run_spec, _),) = build_task_preview(study), study.list_run_specs()
    record = evaluate_script(FirstOptionModel(), run_spec, preview.script)[-1]
    assert preview.format_prompt(wording="numbered") == reconstruct_prompts(run_spec, preview.script, [record])[0]
    assert len(preview.tabulate_screens()) == len(preview.script.events)


def test_markup_and_dollar_signs_stay_text():
    preview = build_task_preview(build_study(task=[{"kind": "custom", "trials": MARKUP_TABLE}]))
    assert preview.format_prompt().splitlines()[-3:] == [
        "Study: $cue - <b>5$</b>",
        "Feedback: Was it ${x}? (<b>5$</b> / **6**) $cue - <b>5$</b>",
        "Test: $cue -",
    ]
    html = format_screen(preview.script.events[3], {})
    assert "&lt;b&gt;5$&lt;/b&gt;" in html and "<b>" not in html
    with pytest.raises(UserError, match="trial must be a scored probe, such as 3; got 2"):
        preview.format_prompt(2)


def test_script_number_belongs_to_condition_of_task():
    study = build_study(task=[{"kind": "die", "condition": name} for name in "abc"])
    assert [find_script_number(study, study.task[1], index) for index in range(3)] == [2, 5, 8]

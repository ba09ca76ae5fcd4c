import re

import pytest

from forgetlab.evaluation.early_stopping import evaluate_until_stop
from forgetlab.evaluation.evaluate import build_queries, evaluate_script
from forgetlab.models.function import FunctionModel
from forgetlab.study.spec import Study
from forgetlab.tasks.word_pool import load_nouns


@pytest.mark.parametrize(("span", "record_count", "query_count"), [(1, 2, 5), (5, 10, 13), (9, 18, 38), (20, 38, 38)])
def test_records_equal_those_of_the_whole_script_up_to_the_stop(span, record_count, query_count):
    """There are two sequences at each length from 2 to 20, and the script stops when both are wrong."""
    prompts = []

    def recall_digits(prompt):
        prompts.append(prompt)
        digits = re.findall(r"^List \d+: (\d)$", prompt.rpartition("New list")[2], re.MULTILINE)
        return " ".join(digits[:span])

    sweep = {"name": "python:recall", "memory": "full", "wording": "standalone"}
    study = Study.model_validate({"name": "span", "task": {"kind": "digit-span"}, "model": sweep})
    ((run_spec, _),), (script,) = study.list_run_specs(), study.generate_scripts(1, load_nouns())
    model = FunctionModel("python:recall", recall_digits)

    records = evaluate_until_stop(model, run_spec, script)
    assert len(prompts) == query_count
    assert records == evaluate_script(model, run_spec, script)[:record_count]


@pytest.mark.parametrize(
    ("memory", "error_numbers", "record_count", "query_count"),
    [("window:k=10", (1, 1, 1), 3, 12), ("window:k=10", (2, 7, 31), 39, 44), ("full", (1, 1, 1), 90, 90)],
)
def test_attempts_stop_separately_if_the_memory_drops_events(memory, error_numbers, record_count, query_count):
    """Each of three attempts has 30 probes, in rounds of 4, 6 and 20, and is wrong from its `error_numbers` on."""
    sweep = {"name": "python:cities", "memory": memory, "wording": "numbered"}
    study = Study.model_validate({"name": "cities", "task": {"kind": "variable-mapping"}, "model": sweep})
    ((run_spec, _),), (script,) = study.list_run_specs(), study.generate_scripts(1, load_nouns())
    probes = [event for event in script.events if event.targets]
    answers_by_prompt = {}
    for index, (probe, query) in enumerate(zip(probes, build_queries(run_spec, script)[1], strict=True)):
        target = probe.targets[0].text
        foil = next(option for option in probe.ask.options if option != target)
        answers_by_prompt[query.context] = target if index % 30 + 1 < error_numbers[index // 30] else foil
    prompts = []

    def answer_city(prompt):
        prompts.append(prompt)
        return answers_by_prompt[prompt]

    model = FunctionModel("python:cities", answer_city)
    records = evaluate_until_stop(model, run_spec, script)
    assert (len(records), len(prompts)) == (record_count, query_count)
    trials = {record.trial for record in records}
    assert records == [record for record in evaluate_script(model, run_spec, script) if record.trial in trials]

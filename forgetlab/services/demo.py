"""The demo: a study that the visitor can take, and a public data set with runs on some of its people's scripts."""

from collections.abc import Sequence

from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.datasets import load_dataset_study
from forgetlab.services.preregistration import load_audit_log
from forgetlab.services.progress import ProgressCallback
from forgetlab.services.run_status import Run, list_runs, update_runs
from forgetlab.services.runs import run_study
from forgetlab.services.studies import add_models, create_study, get_study, list_study_names
from forgetlab.study.loader import load_example, parse_study
from forgetlab.study.sweeps import ModelSweep

DEMO_STUDY = "demo"
DEMO_DATASET = "hopper-cued-recall"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO_SCRIPT_COUNT = 10
"""Five people of each group, which is the fewest that give a fitted curve its bootstrap interval."""
BASELINE_MEMORY = "activation"
"""The perfect reader takes it, since DEMO_MODEL would have to read a different prompt for every probe."""


def create_demo_study() -> bool:
    """Create the study unless its name is taken. Return whether the study of that name has the demo's task."""
    example = parse_study(load_example(DEMO_STUDY), f"{DEMO_STUDY}.toml")
    if DEMO_STUDY not in map(str.lower, list_study_names()):
        create_study(example)
    return get_study(DEMO_STUDY).study.task == example.task


def _list_new_sweeps() -> list[ModelSweep]:
    """Return the demo's sweeps whose model the study has never had, so that a removed one is not added again."""
    changes = load_audit_log(DEMO_DATASET).changes
    former_names = {sweep["name"] for change in changes for sweep in change.spec["model"]}
    memories_by_name = {DEMO_MODEL: "full", PERFECT_READER: BASELINE_MEMORY}
    return [
        ModelSweep(name=name, memory=(memory,), script_limit=DEMO_SCRIPT_COUNT)
        for name, memory in memories_by_name.items()
        if name not in former_names
    ]


def load_demo_dataset(on_progress: ProgressCallback | None = None) -> None:
    """Load DEMO_DATASET and add its runs. Raise UserError if its files are unavailable or its name is taken."""
    load_dataset_study(DEMO_DATASET, on_progress)
    if sweeps := _list_new_sweeps():
        add_models(DEMO_DATASET, sweeps)
    # The worker would evaluate the baseline only after every script of the model that it has loaded.
    if baseline_sweeps := [sweep for sweep in sweeps if sweep.is_baseline]:
        run_study(DEMO_DATASET, baseline_sweeps)


def list_demo_model_runs(study_names: Sequence[str]) -> list[Run]:
    """Return the active runs of DEMO_MODEL in `study_names` that are not paused and have missing scripts."""
    return [
        run
        for run in list_runs()
        if run.study.lower() in study_names
        and run.plan.source.name == DEMO_MODEL
        and not run.plan.source.server
        and run.missing
        and not run.paused
    ]


def clear_model_errors(study_names: Sequence[str]) -> None:
    """Have the worker try again to load DEMO_MODEL, after a start at which it could not be downloaded."""
    update_runs([run.id for run in list_demo_model_runs(study_names) if run.error], error="")


def find_model_load_error(runs: Sequence[Run]) -> str:
    """Return the error of the first of `runs` whose model never loaded, or "" if there is none."""
    return next((run.error for run in runs if run.error and not run.revision), "")

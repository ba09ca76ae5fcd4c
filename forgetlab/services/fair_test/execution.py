"""Planning and executing a fair test. Each task is an ordinary study, so its runs resume and can be exported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from forgetlab.core.errors import UserError, convert_validation_errors
from forgetlab.models.function import ModelFunction
from forgetlab.services.cost_estimation import CostEstimate, CostRequest, estimate_total_cost
from forgetlab.services.fair_test.plan import FairTestPlan, TaskPlan
from forgetlab.services.fair_test.scoring import score_fair_test
from forgetlab.services.fair_test.tuning import TaskTuner
from forgetlab.services.memory_search.families import parse_family
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.services.runs import run_study
from forgetlab.services.studies import StoredStudy, create_study, get_study, list_study_names, set_study_status
from forgetlab.study.fair_test import FairTestDesign
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import ModelSweep


@dataclass(frozen=True)
class FairTestOutcome:
    contrasts: pd.DataFrame
    """The table of `score_fair_test`."""
    errors: list[str]


def _ensure_study(study: Study) -> StoredStudy:
    """Create `study` if it is missing, and return the stored one. Raise UserError if that has another design."""
    if study.name.lower() not in map(str.lower, list_study_names()):
        create_study(study)
        set_study_status(study.name, "closed")  # It is for models, so it takes no participants.
    stored = get_study(study.name)
    if stored.study.dump_design() != study.dump_design():
        raise UserError(
            f"The study {study.name!r} exists with another task or seed; give the design another `name`, "
            "or delete that study."
        )
    return stored


def _replace_memories(sweep: ModelSweep, memories: Sequence[str]) -> ModelSweep:
    with convert_validation_errors():
        return ModelSweep.model_validate(sweep.model_dump() | {"memory": list(dict.fromkeys(memories))})


def plan_fair_test(
    design: FairTestDesign,
    sweeps: Sequence[ModelSweep],
    script_count: int | None = None,
    *,
    primary_only: bool = False,
    on_progress: ProgressCallback | None = None,
) -> FairTestPlan:
    """Create the missing studies and tune the memories. No run is added, and `sweeps`' own memories are ignored."""
    if not sweeps:
        raise UserError("Name a model to test, such as builtin:perfect-reader.")
    if script_count is not None:
        with convert_validation_errors():
            design = FairTestDesign.model_validate(dict(design) | {"scripts": script_count})
    if primary_only:
        design = design.select_primary()
    families = {name: parse_family(name) for name in design.memories}
    task_plans = []
    for stored in list(map(_ensure_study, design.build_studies())):
        study, tuner, memories_by_family = stored.study, TaskTuner(design, stored), {}
        for index, (name, family) in enumerate(families.items()):
            if on_progress:
                on_progress(Progress(index, len(families), f"Tuning memories for {study.task[0].label}"))
            memories_by_family[name] = tuner.tune_family(family)
        memories_by_family |= {memory: memory for memory in design.unmatched}
        memories = [design.baseline, *memories_by_family.values()]
        task_sweeps = tuple(study.resolve_wording(_replace_memories(sweep, memories)) for sweep in sweeps)
        task_plans.append(TaskPlan(study.model_copy(update={"model": task_sweeps}), memories_by_family))
    return FairTestPlan(design, task_plans)


def estimate_fair_test(plan: FairTestPlan) -> CostEstimate:
    """Estimate the cost of `execute_fair_test`, except for Python functions."""
    return estimate_total_cost(CostRequest(task_plan.study, plan.design.scripts) for task_plan in plan.task_plans)


def execute_fair_test(
    plan: FairTestPlan,
    functions: Mapping[str, ModelFunction] | None = None,
    on_progress: ProgressCallback | None = None,
    *,
    cluster: str = "",
) -> FairTestOutcome:
    """Evaluate the missing held-out scripts, and compare the runs. The other arguments are as in `run_study`."""
    errors: list[str] = []
    for task_plan in plan.task_plans:
        study = task_plan.study
        errors += run_study(
            study.name, study.model, plan.design.scripts, cluster=cluster, functions=functions, on_progress=on_progress
        ).errors
    errors = list(dict.fromkeys(errors))
    contrasts = score_fair_test(plan)
    if contrasts.empty:
        raise UserError("\n".join(errors) or "No memory has responses to compare with the baseline.")
    return FairTestOutcome(contrasts, errors)

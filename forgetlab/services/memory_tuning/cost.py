"""What the model's runs will cost, before the search has chosen their memories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

from forgetlab.core.errors import UserError
from forgetlab.services.cost_estimation import CostEstimate, CostRequest, estimate_total_cost
from forgetlab.services.memory_tuning.calibration import find_stored_responses, list_scored_labels
from forgetlab.services.memory_tuning.planning import TuningPlan, plan_tuning
from forgetlab.services.memory_tuning.request import TuningRequest
from forgetlab.services.run_status import list_runs

LOCAL_PLACEHOLDER_SIZE = 21
SERVER_PLACEHOLDER_SIZE = 1_000_000
"""A server is charged by the token, so its estimate assumes that every event is kept."""


@dataclass(frozen=True)
class TuningEstimate:
    cost: CostEstimate
    """It counts the scripts that an earlier call has evaluated again, although they are not repeated."""
    is_baseline: bool

    def __str__(self) -> str:
        if self.is_baseline:
            return "The perfect reader needs no calibration and no confirmation, and loads no model."
        if not self.cost.scripts:
            return "The cost of a Python function cannot be estimated."
        return f"The search uses the perfect reader. The model has at most {self.cost}"


def reject_outdated_server_runs(plans: Sequence[TuningPlan]) -> None:
    """A search may choose the memory of such a run, and resuming it would repeat all of its paid requests."""
    for scripts in plans[0].scripts:
        study_name, model = scripts.target.run_study.name, scripts.target.model
        if model.server and any(
            run.listed and run.outdated and run.plan.source.name == model.name for run in list_runs(study_name)
        ):
            raise UserError(
                f"The model {model.name!r} has outdated runs in {study_name!r}, which tuning might repeat from their "
                "start; remove them from the study's models first."
            )


def _iterate_cost_requests(plans: Sequence[TuningPlan]) -> Iterator[CostRequest]:
    """Each run has a placeholder memory of its own, so that no two requests share a run."""
    sizes = count(SERVER_PLACEHOLDER_SIZE if plans[0].model.server else LOCAL_PLACEHOLDER_SIZE)
    for plan in plans:
        finalist_count = 0 if plan.model.is_baseline else plan.request.finalists
        rival_count = min(len(plan.families), finalist_count or len(plan.families))
        for scripts in plan.scripts:
            needs_calibration = bool(list_scored_labels(scripts)) and not find_stored_responses(scripts, {})
            for run_count, numbers in (
                (needs_calibration + finalist_count, scripts.confirmation),
                (rival_count if plan.reports_rivals else 1, scripts.report),
            ):
                if memories := [f"uniform:k={size}" for size in islice(sizes, run_count)]:
                    sweep = scripts.target.build_sweep(memories, numbers)
                    yield CostRequest(scripts.target.run_study.model_copy(update={"model": (sweep,)}))


def estimate_tuning(request: TuningRequest) -> TuningEstimate:
    """Validate `request` and estimate its cost. No run is added."""
    plans = plan_tuning(request)
    reject_outdated_server_runs(plans)
    return TuningEstimate(estimate_total_cost(_iterate_cost_requests(plans)), plans[0].model.is_baseline)

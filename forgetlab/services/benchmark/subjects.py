"""The progress of the benchmark's stored subjects, and stopping them. Nothing here reads a response."""

from dataclasses import dataclass

from forgetlab.services.benchmark.entries import list_stored_entries, map_entry_runs, remove_entries
from forgetlab.services.cost_estimation import CostEstimate, CostRequest, estimate_total_cost
from forgetlab.services.outdated_runs import resume_runs
from forgetlab.services.run_status import Run, update_runs
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study


@dataclass(frozen=True)
class SubjectProgress:
    """One model with one memory, wording and variant, on all of its data sets."""

    model: str
    memory: str
    wording: str
    variant: str
    runs: tuple[Run, ...]
    """Limited to the scripts that the benchmark requests."""

    @property
    def subject_key(self) -> tuple[str, str, str, str]:
        return self.model, self.memory, self.wording, self.variant


@pin_snapshot()
def get_benchmark_progress() -> list[SubjectProgress]:
    runs_by_entry = map_entry_runs(list_stored_entries())
    runs_by_subject: dict[tuple[str, str, str, str], dict[int, Run]] = {}
    for entry in sorted(runs_by_entry, key=lambda entry: entry.size):  # The largest size of a shared run wins.
        subject_runs = runs_by_subject.setdefault(entry.subject_key, {})
        subject_runs |= {run.id: run for run in runs_by_entry[entry].values()}
    return [SubjectProgress(*key, tuple(runs.values())) for key, runs in sorted(runs_by_subject.items())]


def pause_subject(subject: SubjectProgress) -> None:
    update_runs([run.id for run in subject.runs], paused=True)


def estimate_subject_resumption(subject: SubjectProgress) -> CostEstimate:
    return estimate_total_cost([CostRequest(get_study(run.study).study, run_ids=[run.id]) for run in subject.runs])


def resume_subject(subject: SubjectProgress) -> None:
    for run in subject.runs:
        resume_runs(run.study, [run.id])


def remove_subject(subject: SubjectProgress) -> None:
    """Its responses stay stored, and so does a user's own request for the same runs."""
    remove_entries(entry for entry in list_stored_entries() if entry.subject_key == subject.subject_key)

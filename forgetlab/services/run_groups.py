"""Runs that differ only in their seed, pooled, and each pool's counterpart under a baseline memory."""

from dataclasses import dataclass

from forgetlab.core.errors import UserError
from forgetlab.core.hashing import compute_digest
from forgetlab.memory.registry import normalize_memory_name
from forgetlab.services.results import StudyResults, drop_filler_duplicates, memoize
from forgetlab.services.run_status import Run
from forgetlab.services.series_names import build_run_names


@dataclass(frozen=True)
class RunGroup:
    """The runs of one model, memory and prompt in one task: one for each seed."""

    name: str
    runs: tuple[Run, ...]
    variant: str
    """Equal for groups that differ only in their memory."""

    @property
    def memory(self) -> str:
        return self.runs[0].plan.memory

    @property
    def is_active(self) -> bool:
        return any(run.listed for run in self.runs)

    @property
    def run_ids(self) -> list[int]:
        return [run.id for run in self.runs]


def _compute_variant_key(run: Run, task: str) -> str:
    """An outdated run has its own key, so that two ways of measuring are never compared."""
    plan = run.plan
    source = plan.source.model_dump(mode="json", exclude={"key_variable", "concurrency"})
    template = plan.templates[task].model_dump(mode="json")
    return compute_digest(source, run.revision, run.outdated, plan.wording, template, plan.filler)


@memoize
def group_runs(results: StudyResults, task: str) -> list[RunGroup]:
    """Group the runs that have responses to `task`, even if all of those are excluded. Imported runs are omitted."""
    rows = results.responses
    rows = rows[(rows["task"] == task) & rows["run"].notna()].drop_duplicates("run")
    rows = drop_filler_duplicates(results.study, rows).set_index("run")
    runs_by_key: dict[tuple[str, str, str], dict[int, Run]] = {}
    # If two runs also share a seed, the active or else the newer one wins.
    for run in sorted(results.runs, key=lambda run: (run.listed, run.id)):
        if run.id in rows.index and not run.plan.imported:
            key = _compute_variant_key(run, task), run.plan.memory, run.plan.memory_version
            runs_by_key.setdefault(key, {})[run.plan.seed] = run
    if not runs_by_key:
        return []
    groups = {min(run.id for run in runs.values()): (key[0], runs) for key, runs in runs_by_key.items()}
    names = build_run_names(results.study, rows.loc[list(groups)].assign(seed=0))
    return [
        RunGroup(names[run_id], tuple(runs.values()), variant) for run_id, (variant, runs) in sorted(groups.items())
    ]


def list_memories(results: StudyResults, task: str) -> list[str]:
    return list(dict.fromkeys(group.memory for group in group_runs(results, task)))


def resolve_baseline(results: StudyResults, baseline: str) -> str:
    """Return the canonical name of `baseline`. Raise UserError unless a run with that memory has responses."""
    name = normalize_memory_name(baseline)
    memories = list(results.responses["memory"].dropna().unique())
    if name not in memories:  # Without its plug-in, only the stored description has a memory's defaults.
        descriptions = [*sweep.plugins for sweep in results.study.model]
        name = next((description.memory for description in descriptions if description.matches_name(name)), name)
    if name not in memories:
        raise UserError(
            f"No run with the baseline memory {name!r} has responses; the evaluated memories are: "
            f"{'; '.join(memories) or 'none'}. Add it with `forgetlab run {results.name} --model NAME --memory {name}`."
        )
    return name


def pair_with_baseline(results: StudyResults, task: str, baseline: str) -> list[tuple[RunGroup, RunGroup | None]]:
    """Return each group of another memory, with its variant's group of `baseline`, or None if that has none."""
    groups = group_runs(results, task)
    # A plug-in memory may have several versions, of which the active one is the baseline.
    by_activity = sorted(groups, key=lambda group: group.is_active)
    baselines = {group.variant: group for group in by_activity if group.memory == baseline}
    return [(group, baselines.get(group.variant)) for group in groups if group.memory != baseline]

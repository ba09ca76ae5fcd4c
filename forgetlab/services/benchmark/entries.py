"""Benchmark entries, and how they are stored: as `[[model]]` tables with a `script_limit` in a data set's studies."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS, Dataset
from forgetlab.evaluation.spec import RunSpec
from forgetlab.memory.registry import parse_memory
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.datasets import is_dataset_loaded
from forgetlab.services.run_status import Run, list_runs
from forgetlab.services.studies import get_study, modify_study
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import ModelSweep

MEMORY_FIELDS = {"memory", "plugins"}
TUNED_MEMORY_NOTE = "This memory's defaults were tuned on half of the people, so it is scored only on the other half."


@dataclass(frozen=True)
class Entry:
    """One model, memory, wording and seed on the first `size` scripts of each study of a data set."""

    dataset: Dataset
    sweep: ModelSweep
    """It has one run, and its `script_limit` is the size."""

    @property
    def size(self) -> int:
        return self.sweep.script_limit

    @property
    def subject_key(self) -> tuple[str, str, str, str]:
        """The model, memory, wording and variant, as in `ScorecardRow.subject_key`."""
        sweep = self.sweep
        labels = [sweep.server, sweep.revision, *sweep.describe_reply_settings()]
        labels += [f"version {plugin.version}" for plugin in sweep.plugins]
        if sweep.precision != "float32":
            labels.append(sweep.precision)
        if sweep.chat:
            labels.append("chat template")
        if sweep.seed[0]:
            labels.append(f"seed {sweep.seed[0]}")
        return sweep.name, sweep.memory[0], sweep.wording[0], " · ".join(filter(None, labels))

    def describe_tuning_overlap(self) -> str:
        """Return the row's note on the tuning half. A memory may have been tuned in any store, so none is consulted."""
        memory, held_out_count = self.sweep.memory[0], self.dataset.held_out_count
        if is_tuned_memory(memory):
            return TUNED_MEMORY_NOTE
        if memory == "full" or self.size <= held_out_count:
            return ""
        return (
            "This score includes people of the tuning half, so it is optimistic if the memory was tuned on this data "
            f"set. Only the first {held_out_count:,} participants are held out."
        )

    def build_reader_entry(self) -> Entry:
        """Return the perfect reader with the same memory and seed. It has the same wording, and so the same version."""
        settings = self.sweep.model_dump(include={*MEMORY_FIELDS, "wording", "seed", "script_limit"})
        return replace(self, sweep=ModelSweep(name=PERFECT_READER, **settings))

    def build_study_sweep(self, study: Study) -> ModelSweep:
        """A generated study has no participants, so its scripts are requested by number."""
        return self.sweep if study.imported else self.sweep.model_copy(update={"scripts": self.size})

    def build_run_spec(self, study: Study) -> RunSpec:
        """Raise UserError if a task of `study` lacks the wording."""
        ((run_spec, _),) = study.model_copy(update={"model": (self.sweep,)}).list_run_specs()
        return run_spec


def list_study_names(dataset: Dataset) -> list[str]:
    """Return the study of the people's scripts and then, if there is one, the study of generated scripts."""
    return [dataset.name, *filter(None, [dataset.generated_study_name])]


def is_tuned_memory(memory: str) -> bool:
    """Return False for a memory whose plug-in is missing, which cannot be evaluated in any case."""
    try:
        return parse_memory(memory).is_tuned_on_benchmark
    except UserError:
        return False


def split_sweep(sweep: ModelSweep) -> list[ModelSweep]:
    """Return one sweep for each run of `sweep`. No data set has waits, so the filler does not vary."""
    return [
        sweep.model_copy(
            update={
                "memory": (run_spec.memory,),
                "plugins": tuple(plugin for plugin in sweep.plugins if plugin.memory == run_spec.memory),
                "wording": (run_spec.wording,),
                "seed": (run_spec.seed,),
            }
        )
        for run_spec in sweep.list_run_specs({wording: {} for wording in sweep.wording}, waits=False)
    ]


def build_entries(dataset: Dataset, sweep: ModelSweep, size: int) -> list[Entry]:
    """Limit `size` to the data set's participants, or for a tuned memory to the half that it was not tuned on."""
    entries = []
    for run_sweep in split_sweep(sweep):
        max_size = dataset.held_out_count if is_tuned_memory(run_sweep.memory[0]) else dataset.participant_count
        entries.append(Entry(dataset, run_sweep.model_copy(update={"scripts": 0, "script_limit": min(size, max_size)})))
    return entries


def list_stored_entries() -> list[Entry]:
    """Return the entries of the loaded data sets. A run without a `script_limit` is no entry."""
    entries = [
        *build_entries(dataset, sweep, sweep.script_limit)
        for dataset in DATASETS.values()
        if is_dataset_loaded(dataset.name)
        for sweep in get_study(dataset.name).study.model
        if sweep.script_limit
    ]
    return list({(entry.dataset.name, entry.subject_key, entry.size): entry for entry in entries}.values())


def group_entries(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Return the entries of each study, by its name."""
    entries_by_study: dict[str, list[Entry]] = {}
    for entry in entries:
        for study_name in list_study_names(entry.dataset):
            entries_by_study.setdefault(study_name, []).append(entry)
    return entries_by_study


def map_entry_runs(entries: Iterable[Entry]) -> dict[Entry, dict[str, Run]]:
    """Return each entry's active runs by study name, without the scripts beyond its size."""
    runs_by_entry: dict[Entry, dict[str, Run]] = {}
    for study_name, study_entries in group_entries(entries).items():
        study = get_study(study_name).study
        runs_by_key = {run.plan.compute_key(): run for run in list_runs(study_name) if run.listed}
        for entry in study_entries:
            entry_runs = runs_by_entry.setdefault(entry, {})
            if run := runs_by_key.get(entry.build_run_spec(study).compute_key()):
                entry_runs[study_name] = _limit_run(run, entry.size)
    return runs_by_entry


def list_entry_runs(entries: Iterable[Entry]) -> list[Run]:
    """Return each run once. Entries that differ only in size share it, and the largest size applies."""
    runs_by_entry = map_entry_runs(entries)
    ordered_entries = sorted(runs_by_entry, key=lambda entry: entry.size)
    return list({run.id: run for entry in ordered_entries for run in runs_by_entry[entry].values()}.values())


def _limit_run(run: Run, size: int) -> Run:
    done = frozenset(number for number in run.done if number <= size)
    return replace(
        run,
        done=done,
        missing=run.missing.intersection(range(size + 1)),
        failed={number: error for number, error in run.failed.items() if int(number) <= size},
        seconds=run.seconds * len(done) / max(len(run.done), 1),
    )


def _merge_sweep(sweeps: Sequence[ModelSweep], added: ModelSweep) -> list[ModelSweep]:
    """Merge sweeps that differ only in memory, since a study has at most 100. The last one sets `key_variable`."""
    settings = added.model_dump(exclude=MEMORY_FIELDS)
    matches = [sweep for sweep in sweeps if sweep.model_dump(exclude=MEMORY_FIELDS) == settings]
    memory_settings = {
        field: tuple(dict.fromkeys([*getattr(sweep, field) for sweep in (*matches, added)])) for field in MEMORY_FIELDS
    }
    return [*(sweep for sweep in sweeps if sweep not in matches), added.model_copy(update=memory_settings)]


def _add_sweeps(entries: Iterable[Entry], study: Study) -> Study:
    sweeps = list(study.model)
    for entry in entries:
        sweeps = _merge_sweep(sweeps, entry.build_study_sweep(study))
    return study.replace_settings(model=sweeps)


def _remove_sweeps(entries: Collection[Entry], dataset: Dataset, study: Study) -> Study:
    removed_keys = {(entry.subject_key, entry.size) for entry in entries}
    sweeps: list[ModelSweep] = []
    for sweep in study.model:
        sweep_entries = build_entries(dataset, sweep, sweep.script_limit) if sweep.script_limit else []
        kept_entries = [entry for entry in sweep_entries if (entry.subject_key, entry.size) not in removed_keys]
        if len(kept_entries) == len(sweep_entries):
            sweeps.append(sweep)
            continue
        for entry in kept_entries:
            sweeps = _merge_sweep(sweeps, entry.build_study_sweep(study))
    return study.replace_settings(model=sweeps)


def add_entries(entries: Iterable[Entry]) -> None:
    for study_name, study_entries in group_entries(entries).items():
        modify_study(study_name, partial(_add_sweeps, study_entries))


def remove_entries(entries: Iterable[Entry]) -> None:
    """Their responses stay stored, so an entry that is added again continues."""
    for study_name, study_entries in group_entries(entries).items():
        modify_study(study_name, partial(_remove_sweeps, study_entries, study_entries[0].dataset))

"""Tuning each memory of a fair test with the perfect reader, on scripts that no run evaluates."""

from functools import cached_property
from pathlib import Path

from forgetlab.core.atomic_write import write_atomically
from forgetlab.core.config import load_config
from forgetlab.core.hashing import compute_digest
from forgetlab.memory.registry import parse_memory
from forgetlab.services.memory_search.accuracy import AccuracyTerm
from forgetlab.services.memory_search.families import MemoryFamily
from forgetlab.services.memory_search.objectives import Objective, TokenBudget
from forgetlab.services.memory_search.search import search_memory
from forgetlab.services.memory_search.surrogate import Surrogate
from forgetlab.services.memory_search.tokens import TokenCounter
from forgetlab.services.studies import StoredStudy
from forgetlab.study.fair_test import FairTestDesign
from forgetlab.study.sweeps import MAX_SCRIPTS

CACHE_DIRECTORY = "tuned-memories"


def list_tuning_numbers(design: FairTestDesign) -> range:
    """Return script numbers above those of any run, so that the held-out scripts never include one."""
    return range(MAX_SCRIPTS + 1, MAX_SCRIPTS + 1 + design.tuning_scripts)


class TaskTuner:
    """Selects the best member of a family at the baseline's mean prompt tokens, for a study of one task."""

    def __init__(self, design: FairTestDesign, stored: StoredStudy) -> None:
        self._design, self._study, self._words = design, stored.study, stored.words
        (self._task,) = self._study.task
        self._template = self._study.get_templates(self._study.default_wording)[self._task.label]

    @cached_property
    def _objective(self) -> Objective:
        scripts = [*self._study.generate_scripts(number, self._words) for number in list_tuning_numbers(self._design)]
        scorer = self._study.create_scorer(self._task.label, self._words)
        surrogate = Surrogate(self._task, scripts, scorer, apply_stops=False)
        counter = TokenCounter(surrogate, self._template)
        baseline_tokens = counter.compute_mean_tokens(parse_memory(self._design.baseline))
        budget = TokenBudget(baseline_tokens, [counter], is_exact=True, tolerance=self._design.tolerance)
        return Objective([AccuracyTerm(surrogate)], budget)

    def _get_cache_path(self, family: MemoryFamily) -> Path:
        digest = compute_digest(
            self._study.dump_design(),
            self._words,
            self._template.model_dump(mode="json"),
            self._design.model_dump(include={"baseline", "tolerance", "tuning_scripts"}),
            [family.name, family.create_policy([0] * len(family.ranges)).plugin_version, self._task.plugin_version],
        )
        return load_config().get_home_path(CACHE_DIRECTORY) / f"{digest}.txt"

    def tune_family(self, family: MemoryFamily) -> str:
        """Return the memory's name. It is cached, so that a repeated command continues the same runs at once.

        If no member meets the budget, it is the closest, and its contrast reports that the tokens do not match.
        """
        cache_path = self._get_cache_path(family)
        if cache_path.exists():
            return cache_path.read_text("utf-8")
        memory = search_memory(family, self._objective, self._design.seed).best.memory
        cache_path.parent.mkdir(exist_ok=True)
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(memory, "utf-8")
        return memory

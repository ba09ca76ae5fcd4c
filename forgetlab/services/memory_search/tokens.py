"""The mean length of the prompts under any memory, without building them."""

import math

import numpy as np

from forgetlab.evaluation.evaluate import build_history
from forgetlab.evaluation.prompt_sizes import estimate_part_tokens
from forgetlab.memory.policies import MemoryPolicy
from forgetlab.memory.queries import EventQueries, ScriptQueries
from forgetlab.services.memory_search.surrogate import Surrogate
from forgetlab.trials.prompts import PromptTemplate

MAX_LINE_COUNT = 4_000_000
"""If the full prompts have more lines than this in all, the mean is that of evenly spaced probes."""


class TokenCounter:
    """Counts in PROMPT_TOKEN_UNIT, over the scored probes of `surrogate`, including those after a stop."""

    def __init__(self, surrogate: Surrogate, template: PromptTemplate) -> None:
        filler_count = surrogate.filler_count
        parts = [estimate_part_tokens(template, script, filler_count) for script in surrogate.scripts]
        histories = [
            build_history(script, seed, filler_count) for seed in surrogate.seeds for script in surrogate.scripts
        ]
        step = max(math.ceil(sum(sum(history.counts_by_trial.values()) for history in histories) / MAX_LINE_COUNT), 1)
        queries, line_tokens, probe_tokens = [], [], []
        for offset, history in enumerate(histories):
            probe_parts, line_parts = parts[offset % len(parts)]
            counts = np.fromiter(history.counts_by_trial.values(), np.intp)
            is_sampled = (offset + np.arange(len(counts))) % step == 0
            probe_indices, event_indices = np.nonzero(np.arange(counts[-1]) < (counts * is_sampled)[:, None])
            queries.append(ScriptQueries(history, probe_indices, event_indices))
            line_tokens.append(np.array(line_parts)[event_indices])
            probe_tokens.append(np.array(probe_parts)[is_sampled])
        self._queries, self._line_tokens = EventQueries(queries), np.concatenate(line_tokens)
        self._probe_tokens = np.concatenate(probe_tokens)

    def compute_mean_tokens(self, policy: MemoryPolicy) -> float:
        history_tokens = self._line_tokens @ self._queries.find_kept(policy)
        return float((self._probe_tokens.sum() + history_tokens) / len(self._probe_tokens))

"""The state of a trace, and sampling on the network's device."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from tokenizers.decoders import DecodeStream
from transformers import GenerationConfig

from forgetlab.models.interface import ONE_LINE, FinishReason, GenerationRequest, Sampling, Trace
from forgetlab.models.local.devices import BatchLimits
from forgetlab.models.local.runner import NetworkRunner, copy_to_device

CANDIDATE_COUNTS = (64, 2048)
"""The top-k sizes to try before sorting the whole vocabulary. The top-p nucleus nearly always fits in the first."""
STOP_SEARCH_TOKEN_COUNT = 16
"""Stop sequences are searched for in this many of the latest tokens."""
GENERATION_CACHE_FACTOR = 3
"""Decoding computes one token per row at a time, so its keys and values may use this multiple of cache_size."""


@dataclass
class DecodingState:
    request: GenerationRequest
    prompt_ids: list[int]
    tokenizer: Any
    end_token_ids: Collection[int]
    token_ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    has_stopped: bool = False
    """Whether an end token or a stop sequence was generated."""
    is_done: bool = False

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.request.seed)
        self.decoder = DecodeStream(self.prompt_ids[-4:], skip_special_tokens=True)

    @property
    def last_token_id(self) -> int:
        return (self.token_ids or self.prompt_ids)[-1]

    @property
    def max_length(self) -> int:
        return len(self.prompt_ids) + self.request.max_tokens

    def append_token(self, token_id: int, confidence: float) -> None:
        self.token_ids.append(token_id)
        self.tokens.append(self.decoder.step(self.tokenizer.backend_tokenizer, token_id) or "")
        self.confidences.append(confidence)
        self.has_stopped = token_id in self.end_token_ids or self._has_stop_sequence()
        self.is_done = self.has_stopped or len(self.tokens) >= self.request.max_tokens

    def _has_stop_sequence(self) -> bool:
        if self.request.stop == ONE_LINE:
            return "\n" in self.tokens[-1] and "\n" in "".join(self.tokens).lstrip()
        suffix = "".join(self.tokens[-STOP_SEARCH_TOKEN_COUNT:])
        return any(stop in suffix for stop in self.request.stop)

    def to_trace(self) -> Trace:
        finish_reason = FinishReason.COMPLETED if self.has_stopped else FinishReason.TOKEN_LIMIT
        text = "".join(self.tokens)
        return Trace(text, self.tokens, self.confidences, len(self.prompt_ids), len(self.tokens), finish_reason)


def count_max_rows(limits: BatchLimits, row_length: int) -> int:
    """Return how many rows of `row_length` cached tokens may be decoded together."""
    return max(1, GENERATION_CACHE_FACTOR * limits.cache_size // row_length)


def sample_next_tokens(logits: torch.Tensor, states: Sequence[DecodingState], sampling: Sampling) -> None:
    """Each state draws one uniform number per token from its own rng, so a trace does not depend on the batch."""
    logits = logits.float()
    candidates = logits.topk(min(max(CANDIDATE_COUNTS[0], sampling.top), logits.shape[-1]))
    confidences = logits.logsumexp(-1) - candidates.values[:, : sampling.top].mean(-1)
    token_ids = candidates.indices[:, 0]
    if sampling.temperature:
        dtype = torch.float32 if logits.device.type == "mps" else torch.float64  # MPS has no float64.
        draws = torch.tensor([state.rng.random() for state in states], dtype=dtype).to(logits.device)
        token_ids = _sample_nucleus(logits, candidates, draws, sampling)
    for state, token_id, confidence in zip(states, token_ids.tolist(), confidences.tolist(), strict=True):
        state.append_token(token_id, confidence)


def _sample_nucleus(logits: torch.Tensor, candidates: Any, draws: torch.Tensor, sampling: Sampling) -> torch.Tensor:
    """Invert each row's distribution at its draw. Rows that need more than their top-k `candidates` are retried."""
    vocabulary_size, candidate_count = logits.shape[-1], candidates.values.shape[-1]
    log_normalizers = (logits / sampling.temperature).logsumexp(-1, keepdim=True)
    cumulative_mass = (candidates.values / sampling.temperature - log_normalizers).exp().cumsum(-1, dtype=draws.dtype)
    if sampling.top_p < 1:
        last_ranks = (cumulative_mass < sampling.top_p).sum(-1, keepdim=True)
        thresholds = draws[:, None] * cumulative_mass.gather(-1, last_ranks.clamp(max=candidate_count - 1))
    else:
        thresholds = draws[:, None]
    ranks = (cumulative_mass < thresholds).sum(-1, keepdim=True).clamp(max=candidate_count - 1)
    token_ids: torch.Tensor = candidates.indices.gather(-1, ranks)[:, 0]
    if candidate_count < vocabulary_size:
        rows = (cumulative_mass[:, -1] < (sampling.top_p if sampling.top_p < 1 else draws)).nonzero()[:, 0]
        if len(rows):
            next_count = min(count for count in (*CANDIDATE_COUNTS, vocabulary_size) if count > candidate_count)
            token_ids[rows] = _sample_nucleus(logits[rows], logits[rows].topk(next_count), draws[rows], sampling)
    return token_ids


def generate_single(runner: NetworkRunner, state: DecodingState, sampling: Sampling) -> None:
    """Generate with transformers' own loop, which supports every architecture's cache."""

    def force_sampled_token(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        runner.count_tokens(1 if state.token_ids else len(state.prompt_ids))
        sample_next_tokens(logits, [state], sampling)
        return torch.zeros_like(logits).index_fill_(-1, copy_to_device([state.last_token_id], logits.device), 1)

    # The model's own generation config may contain repetition penalties.
    runner.network.generation_config = GenerationConfig()  # type: ignore[no-untyped-call]
    input_ids = copy_to_device([state.prompt_ids], runner.device)
    runner.network.generate(
        input_ids=input_ids,
        attention_mask=torch.ones_like(input_ids),
        max_new_tokens=state.request.max_tokens,
        logits_processor=[force_sampled_token],
        stopping_criteria=[lambda *_, **__: torch.tensor([state.is_done], device=runner.device)],
    )

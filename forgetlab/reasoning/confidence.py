"""Reflective Confidence and its two baselines (section 4 of "Forgetting as a Feature").

The methods share their seeds, so a trace is the same under all three until its confidence first falls below the
threshold. It is therefore generated once, and each method is charged the tokens that it would have needed alone.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forgetlab.core.errors import UserError
from forgetlab.models.interface import ONE_LINE, FinishReason, GenerationRequest, Model, Sampling, Trace
from forgetlab.reasoning.benchmarks import ReasoningProblem, Solution
from forgetlab.reasoning.spec import ReasoningSpec
from forgetlab.trials.replies import ParsedReply, ReplyBody, ReplyContext, ReplyStatus, parse_reply
from forgetlab.trials.replies.parser import STATUSES_BY_FINISH_REASON, sanitize_reply
from forgetlab.trials.replies.thinking import find_answer_start

MAX_DEFAULT_WINDOW = 2048
"""The paper's window, in tokens."""
MAX_CORRECTION_TOKENS = 128
STEP_LABEL = "Its last step is:"
REFLECTION_PROMPT = (
    f"\nThe solution so far:\n{{solution}}\n\n{STEP_LABEL} {{step}}\n"
    "Check that step against the question. If it is right, repeat it word for word. Otherwise, correct it. "
    "Write that step only.\n"
)
CORRECTION_PREFIX = "The step should be:"
VERDICT_PATTERN = re.compile(r"\b(?:right|correct|incorrect|wrong|step|same|unchanged|yes|no|ok|okay)\b")


def compute_group_confidence(confidences: Sequence[float], window: int) -> np.ndarray:
    """Return the trailing mean over `window` tokens at each token, or NaN until the window is full."""
    sums = np.cumsum([0, *confidences])
    return np.r_[np.full(min(window - 1, len(confidences)), np.nan), (sums[window:] - sums[:-window]) / window]


def _has_failed(trace: Trace) -> bool:
    """Return whether the server refused the request or cut its prompt, so that its confidences mean nothing."""
    return trace.finish_reason in STATUSES_BY_FINISH_REASON


def _has_solution_text(trace: Trace) -> bool:
    start = find_answer_start(trace.text)
    return not _has_failed(trace) and start is not None and start < len(trace.text)


def trim_trace(problem: ReasoningProblem, text: str) -> str:
    """Remove the text that follows the solution. A stop sequence within thinking does not end it."""
    start = find_answer_start(text)
    return text if start is None else text[:start] + problem.trim_solution(text[start:])


def get_solution_confidences(problem: ReasoningProblem, preceding_text: str, trace: Trace) -> Sequence[float]:
    """Return the confidences up to the end of the solution. A server may generate past it."""
    solution_length = len(trim_trace(problem, preceding_text + trace.text)) - len(preceding_text)
    if solution_length == len(trace.text):
        return trace.confidences
    token_offsets = np.cumsum([0, *map(len, trace.tokens)])
    return trace.confidences[: int(np.searchsorted(token_offsets, solution_length))]


def _extract_correction(body: ReplyBody) -> str | None:
    has_finished_line = not body.is_cut or "\n" in body.text.lstrip()
    return body.first_line if has_finished_line else None


def _select_step_text(step: str, reply_line: str) -> str:
    """Return the step that `reply_line` proposes, or `step` if the line is a comment such as "It's right.".

    A comment has no digit or equals sign, and has a word of VERDICT_PATTERN that `step` lacks.
    """
    proposal = reply_line.removeprefix(CORRECTION_PREFIX).strip().removeprefix(STEP_LABEL).strip()
    proposal = re.sub(r'^(["`])((?:(?!\1).)+)\1$', r"\2", proposal)
    step_verdicts, proposal_verdicts = (set(VERDICT_PATTERN.findall(text.lower())) for text in (step, proposal))
    is_comment = bool(proposal_verdicts - step_verdicts) and not re.search(r"[\d=]", proposal)
    return proposal if proposal and not is_comment else step


@dataclass(frozen=True)
class Method:
    name: str
    percentile: float | None
    threshold: float


@dataclass
class Chain:
    """One trace of one problem under one method."""

    problem_name: str
    problem: ReasoningProblem
    trace_number: int
    window: int
    threshold: float
    max_tokens: int
    text: str = ""
    group_confidences: list[float] = field(default_factory=list)
    tokens_read: int = 0
    tokens_written: int = 0
    is_interrupted: bool = False
    """Whether `text` ends at a token whose group confidence is below the threshold."""
    episodes: list[dict[str, Any]] = field(default_factory=list)
    """One for each interruption."""
    finish_reason: FinishReason = FinishReason.COMPLETED
    """That of its latest trace."""
    remaining_tokens: Sequence[str] = ()
    """The tokens of the latest trace that follow the interruption."""
    remaining_confidences: Sequence[float] = ()

    @property
    def is_truncated(self) -> bool:
        """Whether the token limit ended the solution. A model may give its thinking tokens beyond `max_tokens`."""
        if self.is_interrupted:
            return False
        if self.finish_reason == FinishReason.TOKEN_LIMIT:
            return trim_trace(self.problem, self.text) == self.text
        return find_answer_start(self.text) == 0 and len(self.group_confidences) >= self.max_tokens

    def append_trace(self, trace: Trace, *, may_interrupt: bool) -> None:
        """Append `trace`; with `may_interrupt`, only up to its first group confidence below the threshold."""
        confidences = compute_group_confidence(get_solution_confidences(self.problem, self.text, trace), self.window)
        is_low = confidences < self.threshold
        self.finish_reason = trace.finish_reason
        self.is_interrupted = may_interrupt and not _has_failed(trace) and bool(is_low.any())
        self.tokens_read += trace.read
        if self.is_interrupted:
            token_count = int(np.argmax(is_low)) + 1
            self.text += "".join(trace.tokens[:token_count])
            self.group_confidences += confidences[:token_count].tolist()
            self.tokens_written += token_count
            self.remaining_tokens = trace.tokens[token_count : len(confidences)]
            self.remaining_confidences = confidences[token_count:].tolist()
            self.episodes.append(
                {"token": len(self.group_confidences), "confidence": self.group_confidences[-1], "before": self.text}
            )
        else:
            self.text += trace.text
            self.group_confidences += confidences.tolist()
            self.tokens_written += trace.written

    def finish_step(self) -> None:
        """Extend `text` to the end of the interrupted step. A model that gets half a step only completes it."""
        text = self.text + "".join(self.remaining_tokens)
        step = self.problem.find_step(text, len(self.text))
        token_offsets = np.cumsum([len(self.text), *map(len, self.remaining_tokens)])
        token_count = int(np.searchsorted(token_offsets, step.stop))
        self.text = text[: step.stop]
        self.group_confidences += self.remaining_confidences[:token_count]
        self.tokens_written += token_count
        self.episodes[-1]["step"] = text[step]

    def apply_correction(self, reply: Trace, terminator: str) -> None:
        """Replace the finished step with the first line of `reply`.

        A reply without a finished line keeps the step: a line that reaches MAX_CORRECTION_TOKENS usually loops.
        """
        self.tokens_read += reply.read
        self.tokens_written += reply.written
        step = self.episodes[-1]["step"]
        parsed = parse_reply(reply.text, reply.finish_reason, ReplyContext(), _extract_correction)
        correction = _select_step_text(step, parsed.answer or "")
        self.episodes[-1] |= {"reply": sanitize_reply(reply.text), "correction": correction}
        self.text = self.text.removesuffix(step) + correction + terminator

    def parse_solution(self) -> ParsedReply[str]:
        """An abandoned trace has no answer, and is not excluded: abandoning it is the method under test."""
        if self.is_interrupted:
            return ParsedReply(ReplyStatus.ANSWERED)

        def extract_answer(body: ReplyBody) -> str | None:
            answer = self.problem.extract_answer(body.text, is_complete=not body.is_cut)
            return None if body.is_cut and not answer else answer

        finish_reason = self.finish_reason
        if finish_reason not in STATUSES_BY_FINISH_REASON:
            finish_reason = FinishReason.TOKEN_LIMIT if self.is_truncated else FinishReason.COMPLETED
        return parse_reply(self.text, finish_reason, ReplyContext(), extract_answer)

    def dump_detail(self) -> dict[str, Any]:
        parsed = self.parse_solution()
        return {
            "trace": self.trace_number,
            "text": sanitize_reply(trim_trace(self.problem, self.text)),
            "answer": parsed.answer,
            "reply_status": parsed.status.value,
            "group": [None if np.isnan(value) else round(value, 3) for value in self.group_confidences],
            "threshold": self.threshold if np.isfinite(self.threshold) else None,
            "episodes": self.episodes,
        }


class Reasoner:
    def __init__(self, model: Model, spec: ReasoningSpec) -> None:
        self.model, self.spec = model, spec

    def calibrate_thresholds(self, problems: Sequence[ReasoningProblem]) -> dict[str, Any]:
        """Generate the warm-up traces. Return the window, a threshold for each percentile, and the token count."""
        traces = self._generate_traces(
            [self._build_initial_request(problem, "warm-up", index) for index, problem in enumerate(problems)]
        )
        trace_confidences = [
            get_solution_confidences(problem, "", trace)
            for problem, trace in zip(problems, traces, strict=True)
            if not _has_failed(trace)
        ]
        if len(trace_confidences) < len(traces) / 2:
            raise UserError(
                f"The server refused, or cut the prompt of, {len(traces) - len(trace_confidences)} of the "
                f"{len(traces)} warm-up traces, so no threshold can be set."
            )
        lengths = list(map(len, trace_confidences))
        window = self.spec.window or int(np.clip(np.median(lengths) // 2, 1, MAX_DEFAULT_WINDOW))
        min_confidences = [
            np.nanmin(compute_group_confidence(confidences, window))
            for confidences in trace_confidences
            if len(confidences) >= window
        ]
        if len(min_confidences) < len(trace_confidences) / 2:
            raise UserError(
                f"Most warm-up traces are shorter than the window of {window:,} tokens (the longest has "
                f"{max(lengths):,}); choose a shorter window, or 0 to derive it from their length."
            )
        return {
            "window": window,
            "thresholds": np.percentile(min_confidences, self.spec.percentile).tolist(),
            "tokens": sum(trace.read + trace.written for trace in traces),
        }

    def solve_problems(
        self, problems: Mapping[str, ReasoningProblem], window: int, thresholds: Sequence[float]
    ) -> Iterator[Solution]:
        """Solve each problem with each method. `thresholds` has one value for each of `spec.percentile`."""
        trace_keys = [(name, number) for name in problems for number in range(1, self.spec.traces + 1)]
        traces = self._generate_traces(
            [self._build_initial_request(problems[name], name, number) for name, number in trace_keys]
        )
        methods = [Method("standard", None, -np.inf)]
        for percentile, threshold in zip(self.spec.percentile, thresholds, strict=True):
            methods += [Method(name, percentile, threshold) for name in ("early-stopping", "reflection")]
        chains_by_method: dict[Method, list[Chain]] = {method: [] for method in methods}
        for method, chains in chains_by_method.items():
            for (name, number), trace in zip(trace_keys, traces, strict=True):
                chain = Chain(name, problems[name], number, window, method.threshold, self.spec.max_tokens)
                chain.append_trace(trace, may_interrupt=True)
                chains.append(chain)
        self._apply_reflections([*chains_by_method[method] for method in methods if method.name == "reflection"])
        for name, problem in problems.items():
            yield _build_solution(name, problem, chains_by_method)

    def _generate_traces(self, requests: Sequence[GenerationRequest]) -> list[Trace]:
        traces = self.model.generate_traces(requests, Sampling(self.spec.temperature, self.spec.top_p, self.spec.top))
        if any(_has_solution_text(trace) and not trace.confidences for trace in traces):
            raise UserError(
                f"Confidence needs the log probabilities of the {self.spec.top} likeliest tokens, which "
                f"{self.spec.source.name} does not return."
            )
        return traces

    def _build_initial_request(self, problem: ReasoningProblem, *seed_key: int | str) -> GenerationRequest:
        return self.spec.build_request(
            problem.build_message(),
            problem.build_reply_prefix(),
            self.spec.max_tokens,
            problem.stop_sequences,
            seed_key,
        )

    def _build_correction_request(self, chain: Chain, iteration: int) -> GenerationRequest:
        message = chain.problem.build_message() + REFLECTION_PROMPT.format(
            solution=chain.problem.build_reply_prefix() + chain.text, step=chain.episodes[-1]["step"]
        )
        seed_key = chain.problem_name, chain.trace_number, "check", iteration
        return self.spec.build_request(message, CORRECTION_PREFIX, MAX_CORRECTION_TOKENS, ONE_LINE, seed_key)

    def _build_continuation_request(self, chain: Chain, iteration: int) -> GenerationRequest:
        return self.spec.build_request(
            chain.problem.build_message(),
            chain.problem.build_reply_prefix() + chain.text,
            max(1, self.spec.max_tokens - len(chain.group_confidences)),
            chain.problem.stop_sequences,
            (chain.problem_name, chain.trace_number, iteration),
        )

    def _apply_reflections(self, chains: Sequence[Chain]) -> None:
        """Correct and continue each interrupted chain. The last continuation is never interrupted."""
        # A chat API starts a new reply, which would otherwise be joined to the corrected line.
        terminator = "\n" if self.spec.source.server and self.spec.source.chat else ""
        for iteration in range(1, self.spec.reflections + 1):
            interrupted_chains = [chain for chain in chains if chain.is_interrupted]
            for chain in interrupted_chains:
                chain.finish_step()
            requests = [self._build_correction_request(chain, iteration) for chain in interrupted_chains]
            for chain, reply in zip(interrupted_chains, self._generate_traces(requests), strict=True):
                chain.apply_correction(reply, terminator)
            requests = [self._build_continuation_request(chain, iteration) for chain in interrupted_chains]
            for chain, trace in zip(interrupted_chains, self._generate_traces(requests), strict=True):
                chain.append_trace(trace, may_interrupt=iteration < self.spec.reflections)


def _build_solution(
    problem_name: str, problem: ReasoningProblem, chains_by_method: Mapping[Method, Sequence[Chain]]
) -> Solution:
    outcomes, details = [], []
    for method, method_chains in chains_by_method.items():
        chains = [chain for chain in method_chains if chain.problem_name == problem_name]
        solutions = [chain.parse_solution() for chain in chains]
        answers = [solution.answer for solution in solutions if solution.answer is not None]
        method_fields: dict[str, Any] = {"method": method.name, "percentile": method.percentile}
        outcomes.append(
            {
                **method_fields,
                "scores": problem.score_traces(answers, len(chains)),
                "reply_statuses": [solution.status.value for solution in solutions],
                "fired": sum(bool(chain.episodes) for chain in chains),
                "cut_off": sum(chain.is_truncated for chain in chains),
                "read": sum(chain.tokens_read for chain in chains),
                "written": sum(chain.tokens_written for chain in chains),
            }
        )
        details += [method_fields | chain.dump_detail() for chain in chains]
    return Solution(problem_name, outcomes, details)

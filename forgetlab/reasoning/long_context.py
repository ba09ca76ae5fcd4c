"""A long context under each memory policy (section 3.4 of "Forgetting as a Feature")."""

from typing import Any

from forgetlab.core.hashing import compute_digest
from forgetlab.core.rng import create_rng
from forgetlab.memory.policies import MemoryContext
from forgetlab.memory.registry import parse_memory
from forgetlab.models.interface import ONE_LINE, Model, Sampling
from forgetlab.reasoning.benchmarks import LongContextProblem, Solution
from forgetlab.reasoning.spec import ReasoningSpec
from forgetlab.trials.replies import ReplyStatus, parse_reply, shorten_reply
from forgetlab.trials.replies.words import extract_short_answer
from forgetlab.trials.script import Event

MAX_ANSWER_TOKENS = 24


def _create_context(history: list[Event], probe: Event, seed: int, problem_name: str) -> MemoryContext:
    """Each problem counts as a script of another simulated participant, so that their draws are independent."""
    script_number = int(compute_digest(problem_name), 16)
    return MemoryContext(history, probe, create_rng(seed, problem_name), seed, script_number=script_number)


def solve_with_memories(model: Model, spec: ReasoningSpec, problem_name: str, problem: LongContextProblem) -> Solution:
    """Answer the problem greedily, with full context and with each policy in `spec.memory`."""
    lines = problem.list_events()
    history = [Event("line", (line,)) for line in lines]
    probe = Event("question", problem.build_prompt([]))
    memories = list(dict.fromkeys(["full", *spec.memory]))
    selections = [
        parse_memory(memory).select_events(_create_context(history, probe, spec.seed, problem_name))
        for memory in memories
    ]
    prompts = [problem.build_prompt([lines[index] for index in kept_indices]) for kept_indices in selections]
    max_tokens = spec.source.max_tokens or MAX_ANSWER_TOKENS
    requests = [
        spec.build_request(message, prefix, max_tokens, ONE_LINE, [problem_name]) for message, prefix in prompts
    ]
    traces = model.generate_traces(requests, Sampling())
    outcomes: list[dict[str, Any]] = []
    details = []
    for memory, kept_indices, request, trace in zip(memories, selections, requests, traces, strict=True):
        prompt = request.message + request.context
        parsed = parse_reply(trace.text, trace.finish_reason, spec.build_reply_context(prompt), extract_short_answer)
        answer = problem.normalize_answer(parsed.answer or "")
        scores = problem.score_answer(answer)
        outcomes.append(
            {
                "method": memory,
                "scores": scores if parsed.status is ReplyStatus.ANSWERED else dict.fromkeys(scores, 0.0),
                "reply_statuses": [parsed.status.value],
                "read": trace.read,
                "written": trace.written,
                "supported": problem.get_supporting_indices() <= set(kept_indices),
            }
        )
        details.append(
            {
                "method": memory,
                "prompt": prompt,
                "text": shorten_reply(trace.text.strip()),
                "answer": answer,
                "reply_status": parsed.status.value,
            }
        )
    return Solution(problem_name, outcomes, details)

"""The status of a reply, which every task and benchmark determines alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from forgetlab.core.finish_reason import FinishReason
from forgetlab.trials.replies.body import ReplyBody, ReplyContext, ReplyForm
from forgetlab.trials.replies.phrases import ANSWER_LABEL, ANSWER_STATEMENT, ITEM_REFERENCE, REFUSAL, reports_forgetting
from forgetlab.trials.replies.thinking import CONTROL_TOKEN, find_answer_start

MAX_REPLY_LENGTH = 10_000
ELLIPSIS = "\n[…]\n"
UNSTORABLE_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
"""Postgres rejects NUL, UTF-8 has no surrogates, and the other control characters are invalid in XML."""
REFUSAL_SEARCH_LENGTH = 200
LIST_MARKER = re.compile(r"^ *\w[.)] ", re.MULTILINE)


class ReplyStatus(StrEnum):
    ANSWERED = "answered"
    """The reply has an answer, which may be empty or wrong."""
    REFUSED = "refused"
    TRUNCATED = "truncated"
    """The server cut the prompt, or the reply ended before its answer."""
    UNPARSED = "unparsed"
    """The reply has rival answers, or no valid estimate."""


@dataclass(frozen=True, slots=True)
class ParsedReply[T]:
    status: ReplyStatus
    answer: T | None = None
    """None unless `status` is ANSWERED."""


STATUSES_BY_FINISH_REASON = frozendict(
    {FinishReason.REFUSED: ReplyStatus.REFUSED, FinishReason.PROMPT_TRUNCATED: ReplyStatus.TRUNCATED}
)


def sanitize_reply(text: str) -> str:
    return UNSTORABLE_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)


def shorten_reply(text: str) -> str:
    """Return `text` in storable characters, without as much of its middle as exceeds MAX_REPLY_LENGTH."""
    if len(text) > MAX_REPLY_LENGTH:
        half_length = (MAX_REPLY_LENGTH - len(ELLIPSIS)) // 2
        text = text[:half_length] + ELLIPSIS + text[-half_length:]
    return sanitize_reply(text)


def _has_mention(text: str, item: str) -> bool:
    """One character must stand alone, in its own case: not as in "I'm", "e.g.", "24/7", "I", "a" or a list's "1. "."""
    if len(item) > 1:
        return bool(re.search(rf"\b{re.escape(item)}\b", text, re.IGNORECASE))
    pattern = rf"(?<!\w['./-])\b{re.escape(item)}\b(?!['./-]\w)"
    return item not in ("", "I", "A", "a") and bool(re.search(pattern, LIST_MARKER.sub("", text)))


def _is_refusal(body: ReplyBody) -> bool:
    """A refusal declines the task itself. A reply that refers to an item is an answer, whether right or wrong."""
    text = body.text.strip().replace("’", "'")
    if not REFUSAL.search(text[:REFUSAL_SEARCH_LENGTH]) or body.context.has_item(body.first_line.rstrip(".")):
        return False
    # The nouns of "I can't help with this request" may happen to be studied words.
    remainder = re.sub(r"\b(?:this|that|your) \w+", "", REFUSAL.sub("", shorten_reply(text)))
    items = (body.context.cue, *body.context.list_mentioned_items(remainder))
    if any(_has_mention(remainder, item) for item in items) or reports_forgetting(REFUSAL.sub("", text)):
        return False
    return not any(pattern.search(text) for pattern in (ITEM_REFERENCE, ANSWER_LABEL, ANSWER_STATEMENT))


def parse_reply[T](
    text: str, finish_reason: FinishReason, context: ReplyContext, extract_answer: Callable[[ReplyBody], T | None]
) -> ParsedReply[T]:
    """Return the status of the raw reply `text`, and its answer.

    `extract_answer` gets the text after any thinking, and returns None if that has no single answer.
    """
    if finish_reason in STATUSES_BY_FINISH_REASON:
        return ParsedReply(STATUSES_BY_FINISH_REASON[finish_reason])
    start = find_answer_start(text)
    if start is None:
        return ParsedReply(ReplyStatus.TRUNCATED)
    if start:
        context = replace(context, form=ReplyForm.MESSAGE)
    body_text = CONTROL_TOKEN.sub("", sanitize_reply(text[start:]))
    body = ReplyBody(body_text, finish_reason == FinishReason.TOKEN_LIMIT, context)
    if _is_refusal(body):
        return ParsedReply(ReplyStatus.REFUSED)
    answer = extract_answer(body)
    if answer is None:
        return ParsedReply(ReplyStatus.TRUNCATED if body.is_cut else ReplyStatus.UNPARSED)
    return ParsedReply(ReplyStatus.ANSWERED, answer)

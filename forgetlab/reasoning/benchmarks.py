"""The benchmarks: their prompts, how an answer is extracted from generated text, and how it is scored."""

import gzip
import io
import math
import re
import string
import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, field_validator

from forgetlab.core import tables
from forgetlab.core.errors import UserError, convert_validation_errors
from forgetlab.core.tables import find_column, read_table
from forgetlab.reasoning.sandbox import is_passing_program

type Scores = dict[str, float]

MAX_BYTES = 200_000_000
NUMBER_PATTERN = r"(?<![\d)])-?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"


@dataclass(frozen=True)
class Solution:
    """The results for one problem, in the JSON form in which they are stored."""

    problem_name: str
    outcomes: list[dict[str, Any]]
    """The scores and token counts of each method."""
    details: list[dict[str, Any]]
    """The text of each trace."""


class Problem(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    file: ClassVar[str] = ""
    """The benchmark's dataset file, for `fetch_dataset_file`."""
    chance: ClassVar[float] = 0

    @abstractmethod
    def get_expected_answer(self) -> str:
        """Return the normalized reference answer."""

    @abstractmethod
    def score_answer(self, answer: str) -> Scores: ...


class ReasoningProblem(Problem):
    """A problem that is solved in steps."""

    stop_sequences: ClassVar[tuple[str, ...]] = ("\nQuestion:",)
    step_pattern: ClassVar[str] = r"(?m)(?:^\d+\. +)?\S.*?(?:[.!?](?=\s)|$)"
    """A sentence within one line, with its number in a list."""

    @abstractmethod
    def build_message(self) -> str:
        """Return the user message."""

    @abstractmethod
    def build_reply_prefix(self) -> str:
        """Return the prefix of the assistant message."""

    @abstractmethod
    def extract_answer(self, text: str, *, is_complete: bool = True) -> str:
        """Return the normalized answer in `text`, or an empty string if there is none.

        If `is_complete` is False, the text was truncated, and only an explicitly marked answer counts.
        """

    def score_traces(self, answers: Sequence[str], trace_count: int) -> Scores:
        """Score the majority vote of the non-empty `answers`. The earliest answer wins a tie."""
        votes = Counter(filter(None, answers))
        return self.score_answer(max(votes, key=votes.__getitem__, default=""))

    def find_step(self, text: str, position: int) -> slice:
        """Return the step of `text` that contains the last non-blank character before `position`, or else the first."""
        min_end = len(text[:position].rstrip())
        steps = (slice(*match.span()) for match in re.finditer(self.step_pattern, text) if match.end() >= min_end)
        return next(steps, slice(position, position))

    def trim_solution(self, text: str) -> str:
        """Remove the text that follows the solution."""
        return re.split("|".join(map(re.escape, self.stop_sequences)), text, maxsplit=1)[0]


class LongContextProblem(Problem):
    """A problem whose context is a history of events, from which a memory policy selects."""

    @abstractmethod
    def list_events(self) -> list[str]: ...

    @abstractmethod
    def get_supporting_indices(self) -> set[int]:
        """Return the indices of the events that the answer depends on."""

    @abstractmethod
    def build_prompt(self, kept_events: Sequence[str]) -> tuple[str, str]:
        """Return the user message and the prefix of the assistant message, for an answer of one line."""

    @abstractmethod
    def normalize_answer(self, line: str) -> str:
        """Return the answer in a generated line, in the form that `score_answer` takes."""


class Gsm8k(ReasoningProblem):
    """Cobbe et al. (2021)."""

    question: str
    answer: str

    file = "reasoning/gsm8k_test.jsonl"

    @field_validator("answer")
    @classmethod
    def _validate_answer(cls, answer: str) -> str:
        if not re.fullmatch(NUMBER_PATTERN, answer.rpartition("####")[2].strip()):
            raise ValueError("it should be a number, or end in #### and a number.")
        return answer

    def build_message(self) -> str:
        return (
            "Solve the last question, one step a line. End with #### and the number.\n\n"
            "Question: A box holds 6 pens. Mia buys 3 boxes and loses 4 pens. How many pens does she have?\n"
            "Answer: She buys 3 * 6 = 18 pens.\nShe has 18 - 4 = 14 pens left.\n#### 14\n\n"
            f"Question: {self.question}\n"
        )

    def build_reply_prefix(self) -> str:
        return "Answer:"

    def get_expected_answer(self) -> str:
        return _normalize_number(self.answer.rpartition("####")[2].strip())

    def extract_answer(self, text: str, *, is_complete: bool = True) -> str:
        """Return the first number that #### marks outside a heading, else the last boxed one, else the last."""
        solution = self.trim_solution(text).replace("−", "-")
        number_or_fraction = rf"((?>(?:{NUMBER_PATTERN})(?:/\d+)?))"
        if marked_numbers := re.findall(rf"####[ *]*{number_or_fraction}(?![.)] +\w)", solution):
            return _normalize_number(marked_numbers[0])
        if boxed_numbers := re.findall(rf"\\boxed\{{\\?{number_or_fraction}", solution.replace("{,}", ",")):
            return _normalize_number(boxed_numbers[-1])
        numbers = re.findall(number_or_fraction, solution)
        return _normalize_number(numbers[-1]) if numbers and is_complete else ""

    def score_answer(self, answer: str) -> Scores:
        return {"accuracy": float(answer == self.get_expected_answer())}


def _normalize_number(text: str) -> str:
    return text if "/" in text else f"{Decimal(re.sub('[$,]', '', text)).normalize():zf}"


class Hotpot(ReasoningProblem, LongContextProblem):
    """Yang et al. (2018), scored by the rules of their evaluation script."""

    question: str
    answer: str
    context: list[tuple[str, list[str]]]
    supporting_facts: list[tuple[str, int]]

    file = "reasoning/hotpot_dev_distractor_v1.json"

    def list_events(self) -> list[str]:
        return [f"{title}: {sentence.strip()}" for title, sentences in self.context for sentence in sentences]

    def get_supporting_indices(self) -> set[int]:
        sentence_keys = [(title, index) for title, sentences in self.context for index in range(len(sentences))]
        return {event_index for event_index, key in enumerate(sentence_keys) if key in self.supporting_facts}

    def build_prompt(self, kept_events: Sequence[str]) -> tuple[str, str]:
        notes = "".join(f"{event}\n" for event in kept_events)
        return f"Notes:\n{notes}\nAnswer from the notes, in a few words.\nQuestion: {self.question}\n", "Short answer:"

    def normalize_answer(self, line: str) -> str:
        """Convert to lower case, and remove punctuation and articles."""
        unpunctuated = line.lower().translate(dict.fromkeys(map(ord, string.punctuation)))
        return " ".join(re.sub(r"\b(an?|the)\b", " ", unpunctuated).split())

    def build_message(self) -> str:
        notes = "".join(f"{title}: {''.join(sentences)}\n" for title, sentences in self.context)
        instruction = 'Reason from the notes, one step a line. End with a line "Answer:" and a few words.'
        return f"Notes:\n{notes}\n{instruction}\nQuestion: {self.question}\n"

    def build_reply_prefix(self) -> str:
        return "Reasoning:"

    def get_expected_answer(self) -> str:
        return self.normalize_answer(self.answer)

    def extract_answer(self, text: str, *, is_complete: bool = True) -> str:
        """Return what follows the last "Answer:", or else the last "answer is", or else the last line."""
        solution, answer_is = self.trim_solution(text).strip(), r"answer is\b:?[\s*]*"
        for pattern in (rf"(?i)\banswer\**:[\s*]*(?:the {answer_is})?(.+)", rf"(?i)\b{answer_is}(.+)"):
            if marked_answers := re.findall(pattern, solution):
                return self.normalize_answer(marked_answers[-1])
        return self.normalize_answer(solution.rpartition("\n")[2]) if is_complete else ""

    def score_answer(self, answer: str) -> Scores:
        actual_words, expected_words = answer.split(), self.get_expected_answer().split()
        shared_count = (Counter(actual_words) & Counter(expected_words)).total()
        if actual_words != expected_words and {answer, self.get_expected_answer()} & {"yes", "no", "noanswer"}:
            shared_count = 0
        f1 = 2 * shared_count / (len(actual_words) + len(expected_words)) if shared_count else 0
        return {"exact_match": float(actual_words == expected_words), "f1": f1}


class HumanEval(ReasoningProblem):
    """Chen et al. (2021)."""

    prompt: str
    test: str
    entry_point: str

    file = "reasoning/HumanEval.jsonl.gz"
    stop_sequences = ("\n```", "\ndef ", "\n#", "\nif ", "\nclass ", "\nprint", "\nassert")
    step_pattern = r"\S.*"

    def build_message(self) -> str:
        return "Complete this Python function.\n"

    def build_reply_prefix(self) -> str:
        return f"```python\n{self.prompt.strip()}"

    def get_expected_answer(self) -> str:
        return "code that passes the tests"

    def _find_code(self, text: str) -> slice:
        """A chat API cannot continue an assistant prefix, so it may repeat the whole function in a code fence."""
        if text.startswith(("\n ", "\n\n", " ")):
            return slice(0, len(super().trim_solution(text)))
        signature = f"def {self.entry_point}("
        fence = re.search(r"```(?:py\w*)?\n", text.partition(signature)[0])
        start = fence.end() if fence else 0
        block = text[start:].partition("```")[0]
        return slice(start, start + len(block if signature in block else super().trim_solution(block)))

    def trim_solution(self, text: str) -> str:
        return text[: self._find_code(text).stop]

    def extract_answer(self, text: str, *, is_complete: bool = True) -> str:
        code_slice = self._find_code(text)
        return text[code_slice] if is_complete or code_slice.stop < len(text) else ""

    def score_answer(self, answer: str) -> Scores:
        program = f"{self.prompt.strip()}\n{answer}\n{self.test}\ncheck({self.entry_point})\n"
        return {"passed": float(is_passing_program(program))}

    def score_traces(self, answers: Sequence[str], trace_count: int) -> Scores:
        """Return the unbiased pass@k over the finished traces, since programs cannot be counted as votes."""
        passed_by_answer = {answer: self.score_answer(answer)["passed"] for answer in set(answers)}
        passed_count = int(sum(passed_by_answer[answer] for answer in answers))
        k_values = sorted(k for k in {1, 10, 100, trace_count} if k <= trace_count)
        return {f"pass@{k}": estimate_pass_at_k(k, len(answers), passed_count) for k in k_values}


def estimate_pass_at_k(k: int, sample_count: int, passed_count: int) -> float:
    """Eq. 1 of Chen et al. (2021). If `sample_count` is below `k`, all samples are tried."""
    k = min(k, sample_count)
    return 1 - math.comb(sample_count - passed_count, k) / math.comb(sample_count, k)


def read_problems(
    problem_class: type[Problem], content: bytes, file_name: str, encoding: str = ""
) -> list[dict[str, Any]]:
    """Return the validated fields of each row of a table, which may be compressed with gzip."""
    if file_name.lower().endswith(".gz"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"Cannot read {file_name}: {error}.") from None
        file_name = file_name[: -len(".gz")]
    if len(content) > MAX_BYTES:
        raise UserError(f"{file_name} is larger than the limit of {MAX_BYTES // 10**6} MB for problems.")
    field_names = list(problem_class.model_fields)
    content = tables.transcode_to_utf8(content, file_name, encoding)
    table = read_table(content, file_name, [[name] for name in field_names], is_utf8=True)
    table = table[[find_column(table, name) for name in field_names]].set_axis(field_names, axis=1)
    problems = []
    for row_number, row in table.iterrows():
        with convert_validation_errors(f"{file_name}, row {row_number}"):
            problems.append(problem_class.model_validate(row.dropna().to_dict()).model_dump(mode="json"))
    return problems

"""The rows of a scorecard, as they are scored, shipped and printed."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from forgetlab.analysis.benchmark.results import DatasetScore, Estimate, HumanLikeness
from forgetlab.analysis.reply_counts import VerdictStatus

PEOPLE_MODEL = "held-out people"
"""The `model` of a row in which other people of the data set take the model's role."""


class SubjectKind(StrEnum):
    LANGUAGE_MODEL = "language model"
    BASELINE = "baseline"
    PEOPLE = "people"


class _Row(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class ReaderReference(_Row):
    """The perfect reader's results on the same scripts, with the same memory and seed."""

    distance: Estimate
    wang_score: Estimate | None
    verdict: HumanLikeness
    curve: tuple[Estimate, ...]
    """One value for each point of the row's `score.curve`, in the same order."""


class ScorecardRow(_Row):
    """One subject against the people of one data set."""

    dataset: str
    model: str
    memory: str
    """Empty for people."""
    wording: str
    variant: str = ""
    """Display text for the other settings that are not at their defaults, such as the server and the seed."""
    subject_kind: SubjectKind
    benchmark_version: str
    data_version: str = ""
    """`benchmark_version` without the wording, on which the results of people and baselines do not depend."""
    size: int
    """The number of people whose scripts the subject was asked to take."""
    score: DatasetScore
    """Its verdict is "cannot tell" unless `has_verdict` is true."""
    agreement: Estimate = Estimate()
    reader: ReaderReference | None = None
    """None for people, for the reader itself, and until both runs are complete."""
    reply_count: int = 0
    excluded_reply_count: int = 0
    """The replies that were refused, truncated or unparsed."""
    verdict_status: VerdictStatus = VerdictStatus.ALLOWED
    is_complete: bool = True
    """False while scripts are missing. The row then has the version of the scripts that it covers."""
    note: str = ""
    revision: str = ""
    seconds: float = 0
    """The time that the subject took on these scripts."""
    command: str = ""
    """The command that wrote the row to a results file."""

    @property
    def has_verdict(self) -> bool:
        return self.is_complete and self.verdict_status is VerdictStatus.ALLOWED

    @property
    def subject_key(self) -> tuple[str, str, str, str]:
        """What the rows of one subject share across data sets."""
        return self.model, self.memory, self.wording, self.variant

    @property
    def promptless_key(self) -> tuple[str, ...] | None:
        """What the row shares with its equals under other wordings. None if the subject reads the prompts."""
        if self.subject_kind is SubjectKind.LANGUAGE_MODEL or not self.data_version:
            return None
        return self.dataset, self.model, self.memory, self.variant, self.data_version


class PublishedScore(_Row):
    """A value of Wang et al.'s score for one of their own systems. It is on all people, and has no version."""

    dataset: str | None
    """None for the mean over their five data sets."""
    system: str
    wang_score: float
    source: str

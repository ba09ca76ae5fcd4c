"""Benchmark rows, grouped into subjects and into scorecards whose subjects may be ranked together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import DATASETS
from forgetlab.models.spec import get_model_label
from forgetlab.services.benchmark.planning import DEFAULT_SIZES
from forgetlab.services.benchmark.rows import ScorecardRow, SubjectKind

OWN_PREFIX = "Yours: "


@dataclass(frozen=True)
class Subject:
    """One model with one memory and wording, or the held-out people."""

    rows: frozendict[str, ScorecardRow]
    """By data set, in the catalog's order."""
    is_own: bool
    """Whether the rows are from the user's store, and are shown beside reference results."""

    @property
    def first_row(self) -> ScorecardRow:
        return next(iter(self.rows.values()))

    @property
    def kind(self) -> SubjectKind:
        return self.first_row.subject_kind

    @property
    def key(self) -> str:
        return compute_digest(self.is_own, self.first_row.subject_key)

    @property
    def series_kind(self) -> str:
        """The argument of `charts.style.get_color`."""
        return "people" if self.kind is SubjectKind.PEOPLE else self.first_row.memory.partition(":")[0]


@dataclass(frozen=True)
class Scorecard:
    """Subjects whose rows have the same `benchmark_version` on every data set that they share.

    People and baselines read no prompt, so theirs need only have the same `data_version`.
    """

    subjects: tuple[Subject, ...]

    def list_datasets(self) -> list[str]:
        return [name for name in DATASETS if any(name in subject.rows for subject in self.subjects)]

    def get_reference_row(self, dataset: str) -> ScorecardRow:
        """Return the row that supplies the data set's ceiling, constant and people: the one with most scripts."""
        rows = [subject.rows[dataset] for subject in self.subjects if dataset in subject.rows]
        return max(rows, key=lambda row: row.score.script_count)

    def list_reference_rows(self) -> list[ScorecardRow]:
        return [self.get_reference_row(dataset) for dataset in self.list_datasets()]

    @property
    def key(self) -> str:
        return compute_digest([row.benchmark_version for row in self.list_reference_rows()])

    @property
    def wording(self) -> str:
        return self.subjects[0].first_row.wording

    def accepts_subject(self, subject: Subject) -> bool:
        versions = {row.dataset: row.benchmark_version for row in self.list_reference_rows()}
        if shared_datasets := versions.keys() & subject.rows.keys():
            return all(subject.rows[name].benchmark_version == versions[name] for name in shared_datasets)
        return subject.first_row.wording == self.wording

    def add_promptless_subject(self, subject: Subject) -> Scorecard:
        """Add the rows of people or a baseline that have this scorecard's data, unless it has their equals."""
        data_versions = {row.dataset: row.data_version for row in self.list_reference_rows()}
        rows = {
            name: row
            for name, row in subject.rows.items()
            if row.promptless_key and row.data_version == data_versions.get(name)
        }
        keys = {row.promptless_key for row in rows.values()}
        if any(keys <= {row.promptless_key for row in other.rows.values()} for other in self.subjects):
            return self
        return Scorecard((*self.subjects, replace(subject, rows=frozendict(rows))))

    def format_label(self, subject: Subject) -> str:
        """Omit the model's organisation or directory, unless another model here has the same name without it."""
        row = subject.first_row
        short_name = row.model.rpartition("/")[2]
        models = {other.first_row.model for other in self.subjects}
        is_unique = short_name and sum(model.rpartition("/")[2] == short_name for model in models) == 1
        label = format_subject_name(short_name if is_unique else row.model, row.memory, row.variant)
        return OWN_PREFIX + label if subject.is_own else label

    def list_main_subjects(self) -> list[Subject]:
        """Return people, own subjects, models and baselines, in that order, without baselines that would repeat.

        A model's row has the reader with its memory. Only an own model hides an own baseline.
        """

        def is_repeated(subject: Subject) -> bool:
            if subject.kind is not SubjectKind.BASELINE:
                return False
            others = [
                other
                for other in self.subjects
                if other.first_row.memory == subject.first_row.memory and other.rows.keys() >= subject.rows.keys()
            ]
            models = [other for other in others if other.kind is SubjectKind.LANGUAGE_MODEL]
            if subject.is_own:
                return any(model.is_own and model.first_row.reader for model in models)
            return bool(models) or any(other.is_own for other in others)

        subjects = [subject for subject in self.subjects if not is_repeated(subject)]
        return sorted(
            subjects,
            key=lambda subject: (
                subject.kind is not SubjectKind.PEOPLE,
                not subject.is_own,
                subject.kind is SubjectKind.BASELINE,
            ),
        )

    def describe_version(self) -> str:
        """Return text such as "6 to 12 scripts a data set, wording plain"."""
        sizes = [row.size for row in self.list_reference_rows()]
        size_range = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
        return f"{size_range} {'script' if max(sizes) == 1 else 'scripts'} a data set, wording {self.wording}"

    def describe_contents(self, main: Scorecard) -> str:
        """Count the subjects, and say how their versions differ from those of `main`."""
        own_count = sum(subject.is_own for subject in self.subjects)
        counts = {"reference": len(self.subjects) - own_count, "of yours": own_count}
        text = ", ".join(f"{count} {origin}" for origin, count in counts.items() if count)
        return f"Subjects: {text}" + ("" if self is main else f". Different {self._describe_difference(main)}")

    def _describe_difference(self, other: Scorecard) -> str:
        row_pairs = [
            (row, other.get_reference_row(row.dataset))
            for row in self.list_reference_rows()
            if row.dataset in other.list_datasets()
        ]
        differences = []
        if any(row.size != other_row.size for row, other_row in row_pairs):
            differences.append("size")
        if self.wording != other.wording:
            differences.append("wording")
        return " and ".join(differences) or "data, prompts or scoring"


def format_subject_name(model: str, *settings: str) -> str:
    return " · ".join(filter(None, [get_model_label(model), *settings]))


def build_subjects(rows: Iterable[ScorecardRow], *, is_own: bool = False) -> list[Subject]:
    """Join the rows with one `subject_key`. The default size, and sizes that share a data set, stay separate."""
    rows_by_key: dict[object, dict[int, dict[str, ScorecardRow]]] = {}
    for row in rows:
        key = row.subject_key, row.size == DEFAULT_SIZES[row.dataset]
        rows_by_key.setdefault(key, {}).setdefault(row.size, {})[row.dataset] = row
    subjects = []
    for rows_by_size in rows_by_key.values():
        groups: list[dict[str, ScorecardRow]] = []
        for sized_rows in sorted(rows_by_size.values(), key=len, reverse=True):
            if group := next((other for other in groups if other.keys().isdisjoint(sized_rows)), None):
                group |= sized_rows
            else:
                groups.append(sized_rows)
        subjects += [
            Subject(frozendict({name: group[name] for name in DATASETS if name in group}), is_own) for group in groups
        ]
    return subjects


def _add_promptless_subjects(scorecard: Scorecard, subjects: Sequence[Subject]) -> Scorecard:
    for subject in subjects:
        scorecard = scorecard.add_promptless_subject(subject)
    return scorecard


def group_scorecards(rows: Iterable[ScorecardRow], own_rows: Iterable[ScorecardRow] = ()) -> list[Scorecard]:
    """Put each subject in the first scorecard that accepts it. Those of `own_rows` are marked, and come after `rows`.

    Then add people and baselines to the scorecards that differ from theirs only in wording.
    """
    scorecards: list[Scorecard] = []
    subjects = [*build_subjects(rows), *build_subjects(own_rows, is_own=True)]
    for subject in subjects:
        for index, scorecard in enumerate(scorecards):
            if scorecard.accepts_subject(subject):
                scorecards[index] = Scorecard((*scorecard.subjects, subject))
                break
        else:
            scorecards.append(Scorecard((subject,)))
    return [_add_promptless_subjects(scorecard, subjects) for scorecard in scorecards]

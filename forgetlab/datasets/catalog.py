"""The public data sets of human trials that load by name: what each is, where its files are, and how to cite it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from forgetlab.core.errors import create_unknown_name_error


@dataclass(frozen=True)
class DatasetSource:
    """One commit of a GitHub repository."""

    directory: str
    """Its checkout is public/DIRECTORY in FORGETLAB_DATASETS."""
    repository: str
    commit: str
    citation: str
    licence: str

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repository}/tree/{self.commit}"

    def format_attribution(self) -> str:
        """Return the lines that a publication needs."""
        return f"Cite: {self.citation}\nLicence: {self.licence}. Files: {self.url}"


@dataclass(frozen=True)
class FileSet:
    """The files of a data set: those in `directory` of the repository whose whole name matches `name_pattern`."""

    directory: str
    name_pattern: str
    """If `count` is 1, it is the file's name."""
    count: int
    digest: str
    """The result of `compute_files_digest`."""
    columns: tuple[str, ...] = ()
    """If given, the files are CSV tables, and only these numeric columns are kept, verified and cached."""

    @property
    def single_path(self) -> str | None:
        return f"{self.directory}/{self.name_pattern}" if self.count == 1 else None

    def has_path(self, path: str) -> bool:
        directory, _, name = path.rpartition("/")
        return directory == self.directory and re.fullmatch(self.name_pattern, name) is not None


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    description: str
    participant_count: int
    source: DatasetSource
    files: FileSet
    generated_task: Mapping[str, Any] | None = field(default=None, hash=False)
    """The settings of the task that generates scripts under the same procedure and stopping rule."""

    @property
    def citation(self) -> str:
        return self.source.citation

    @property
    def licence(self) -> str:
        return self.source.licence

    @property
    def repository(self) -> str:
        return self.source.repository

    @property
    def commit(self) -> str:
        return self.source.commit

    @property
    def url(self) -> str:
        return self.source.url

    @property
    def held_out_count(self) -> int:
        """The size of the held-out half: the first half of the participants in the fixed order, rounded up."""
        return (self.participant_count + 1) // 2

    @property
    def generated_study_name(self) -> str | None:
        """The name of the companion study that has `generated_task`, if there is one."""
        return f"{self.name}-generated" if self.generated_task else None


HOPPER = DatasetSource(
    "hopper",
    "wjhopper/FAM",
    "8c6e8273131030abd01ce4be4b80d599be48fbc6",
    "Hopper, W. FAM: Forgetting and Memory, an Investigation of the Testing Effect. R package and data.",
    "CC0",
)
WANG = DatasetSource(
    "wang",
    "nickatomlin/simulating-memory",
    "230a1898ecae75656cc3f365d95efc57de6667a5",
    "Wang, Q., Tomlin, N., Hu, M., Dillon, B., & Linzen, T. (2026). Simulating human memory with language models. "
    "arXiv:2605.25680.",
    "CC BY 4.0",
)
FOUCAULT = DatasetSource(
    "foucault",
    "TheComputationalBrain/adaptive_prob_learning",
    "137c52bb098d162687e5151e0ef9658353dba92a",
    "Foucault, C., & Meyniel, F. (2024). Two determinants of dynamic adaptive learning for magnitudes and "
    "probabilities. Open Mind, 8, 615–638. doi:10.1162/opmi_a_00139.",
    "CC BY 4.0",
)
FOUCAULT_COLUMNS = ("session_idx", "outcome_idx", "outcome", "estimate", "hidden_parameter")
"""The column `subject` holds recruiter ids, so it must not be listed."""


def _build_hopper_pattern(experiment: str, subjects: set[int], suffix_pattern: str) -> str:
    """Name each subject, so that a file of another subject in the repository cannot fail the verification."""
    return rf"{experiment}_Subject_({'|'.join(map(str, sorted(subjects)))})_{suffix_pattern}\.csv"


def _build_wang_files(task: str, count: int, digest: str) -> FileSet:
    return FileSet(f"runs/human-2026-07-27/working-memory-{task}", r"run-\d+-\d+\.json", count, digest)


def _build_foucault_files(task: str, digest: str) -> FileSet:
    directory = f"data/Foucault_Meyniel_2024/structured-dataset/{task}_study"
    return FileSet(directory, "data_outcome-level.csv", 1, digest, FOUCAULT_COLUMNS)


_DATASETS = (
    Dataset(
        "hopper-cued-recall",
        "Cued recall and the testing effect",
        "Word pairs are studied, and then restudied twice, tested twice without feedback, or left alone. The final "
        "test follows each list, or is delayed.",
        83,
        HOPPER,
        FileSet(
            "data-raw",
            _build_hopper_pattern(
                "LB4L2", set(range(1, 88)) - {44, 72, 73, 80}, "(Study|StudyPractice|TestPractice|Final)"
            ),
            332,
            "5342ce61f636e276e4585051272dbb578aaa6434a2e9c71e9d1517e84b5dc6f2",
        ),
    ),
    Dataset(
        "hopper-free-recall",
        "Free recall and the testing effect",
        "Eight lists of 15 words follow a practice list. Each is restudied or recalled once before its final recall.",
        34,
        HOPPER,
        FileSet(
            "data-raw",
            _build_hopper_pattern("CFR", {*range(1, 35), 55} - {20}, "(Study|Practice|Final)_Data"),
            102,
            "802626429b646e1444601824d6cc5ae2996d13884e2364f9d771e90d58b78f30",
        ),
    ),
    Dataset(
        "wang-digit-span",
        "Digit span",
        "Two sequences of digits at each length from 2 are recalled in order, until both are wrong.",
        100,
        WANG,
        _build_wang_files("digit-span", 104, "09b38ff90df3c26700d617bf07f3e0f9b46d8d5314269ff10df1aa1848b2fb30"),
        frozendict(kind="digit-span"),
    ),
    Dataset(
        "wang-reverse-digit-span",
        "Reverse digit span",
        "Two sequences of digits at each length from 2 are recalled backwards, until both are wrong.",
        100,
        WANG,
        _build_wang_files(
            "reverse-digit-span", 101, "1bf2e600c85c828e520a650cb8ddb1533e2f9fa418b30b4d909efac7f83b0b41"
        ),
        frozendict(kind="digit-span", reverse=True),
    ),
    Dataset(
        "wang-n-back",
        "N-back",
        "Fourteen letters are each compared with the letter n back, at n = 1, 2 and 3.",
        100,
        WANG,
        _build_wang_files("nback", 100, "85a66bf0f58dbd868002b169500c5f4ca818cb12d446bdc852277c84793bf660"),
        frozendict(kind="n-back", levels=(1, 2, 3), probes_per_level=14, matches_per_level=5),
    ),
    Dataset(
        "wang-recognition",
        "Continuous recognition",
        "Each word of a stream is judged old or new, until the third error. Half of the words are old.",
        100,
        WANG,
        _build_wang_files("word-recognition", 102, "f2193216ee58314ea2e7192db736194e9f159752fe30c447b109d13a035571c4"),
        frozendict(kind="recognition", design="random"),
    ),
    Dataset(
        "wang-variable-mapping",
        "Variable mapping",
        "Up to ten names get or change a city, with a question every second turn. An error ends each of three "
        "attempts.",
        100,
        WANG,
        _build_wang_files("variable-mapping", 307, "e4e6c80c657f48ae1ed0a6cbbf3964efe1e9f7b968073210b3b9319f9fb95c50"),
        frozendict(kind="variable-mapping"),
    ),
    Dataset(
        "foucault-probability",
        "Tracking a probability",
        "A hidden probability that jumps is estimated after each outcome, in 22 sequences of 75. A pilot study.",
        20,
        FOUCAULT,
        _build_foucault_files("ada-prob", "2b922522c5d3d1afe8b3fa788515d6cd625465f8ffc00e61778db419da3e74d9"),
    ),
    Dataset(
        "foucault-position",
        "Tracking a position",
        "A Gaussian mean that jumps is estimated after each outcome, in 10 sequences of 75. A pilot study.",
        20,
        FOUCAULT,
        _build_foucault_files("ada-pos", "b4d402316f67b48683b5376a4b299d93931db79f972ecbe109b2890c45c88957"),
    ),
)
DATASETS: frozendict[str, Dataset] = frozendict({dataset.name: dataset for dataset in _DATASETS})


def get_dataset(name: str) -> Dataset:
    """Return the data set `name`, ignoring letter case. Raise UserError if there is none."""
    if name.lower() not in DATASETS:
        raise create_unknown_name_error("data set", name[:80], DATASETS)
    return DATASETS[name.lower()]

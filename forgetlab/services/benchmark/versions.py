"""The `benchmark_version`: a digest of everything but the subject that a scorecard's numbers depend on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from forgetlab.analysis.benchmark.scoring import SCORING_REVISION
from forgetlab.core.hashing import compute_digest
from forgetlab.services.imported_columns import is_reserved_column
from forgetlab.services.run_status import MEASUREMENT_VERSION
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.studies import get_study
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import EVENTS

VERSION_LENGTH = 12
RESPONSE_COLUMNS = ("script", "trial", "target", "answer", "correct", "excluded")


@dataclass(frozen=True)
class StudyCoverage:
    """What a subject was given in one study of a data set."""

    study_name: str
    script_numbers: Collection[int]
    templates: Mapping[str, PromptTemplate]
    parser_revision: int | None = MEASUREMENT_VERSION
    """The run's `measurement_version`. Replies are parsed once, so the revision that counts is the stored one."""


@dataclass(frozen=True)
class Versions:
    """The fields of the same names in a ScorecardRow."""

    benchmark_version: str
    data_version: str


def compute_people_digest(people_rows: pd.DataFrame) -> str:
    """Digest the answers, scores, exclusions and factors, but not participant ids, which differ between stores."""
    factors = sorted(name for name in people_rows.columns if not is_reserved_column(name) and name != "participant")
    columns = list(dict.fromkeys([*RESPONSE_COLUMNS, *factors]))
    return compute_digest(people_rows[columns].to_csv(index=False, lineterminator="\n"))


def compute_script_digest(study_name: str, script_number: int) -> str:
    scripts = load_numbered_scripts(study_name, script_number).values()
    return compute_digest([EVENTS.dump_json(script.events, exclude_defaults=True).decode() for script in scripts])


def _describe_coverage(coverage: StudyCoverage) -> dict[str, object]:
    study = get_study(coverage.study_name).study
    return {
        "settings": study.model_dump(mode="json", include={"scoring", "exclude"}, exclude_defaults=True),
        "scripts": [compute_script_digest(coverage.study_name, number) for number in sorted(coverage.script_numbers)],
        "templates": {
            label: template.model_dump(mode="json", exclude_defaults=True)
            for label, template in coverage.templates.items()
        },
        "parser_revision": coverage.parser_revision,
    }


def compute_versions(people_digest: str, size: int, coverages: Sequence[StudyCoverage]) -> Versions:
    def digest_descriptions(descriptions: Sequence[Mapping[str, object]]) -> str:
        return compute_digest(people_digest, size, descriptions, SCORING_REVISION)[:VERSION_LENGTH]

    descriptions = [_describe_coverage(coverage) for coverage in coverages]
    without_templates = [description | {"templates": {}} for description in descriptions]
    return Versions(digest_descriptions(descriptions), digest_descriptions(without_templates))

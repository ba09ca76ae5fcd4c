"""Removing completion codes, redirect tokens and withdrawn participants' data from files that may be shared."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import pandas as pd
import tomli_w

from forgetlab.core.tables import map_texts
from forgetlab.services.preregistration import load_audit_log
from forgetlab.services.studies import get_study
from forgetlab.study.loader import REDACTION_HEADER
from forgetlab.study.spec import Study

PLACEHOLDER = "[removed]"
WITHDRAWAL_REASON = "withdrew"
PRIVATE_KEY = re.compile(r"code|redirect|url|token")
"""Matches the keys of [recruitment] whose values earn payment or credit."""
TOKEN = re.compile(r"(?:(?<=[?&]cc=)|(?<=token=))[\w%.~+-]*\w")
"""Prolific's code and SONA's credit token in any URL, also one that is only in the debrief."""
MIN_SECRET_LENGTH = 4
"""A shorter code, such as 42, cannot be told from ordinary text, so it is removed from [recruitment] only."""
PROSE_KEYS = frozenset(
    {"title", "welcome", "consent", "debrief", "translate", "instructions", "question", "check", "text"}
)
"""The keys of a study or an event under which a researcher may have repeated a code. Stimuli stay unchanged."""
WITHDRAWN_COLUMNS = ("participant", "script", "condition", "state")
"""What the participants table keeps of a withdrawn participant, so that its counts stay true."""


def is_private_setting(key_path: str) -> bool:
    """Return whether a space-separated key path, such as "recruitment redirects", holds secrets."""
    table, _, key = key_path.partition(" ")
    return table == "recruitment" and PRIVATE_KEY.search(key) is not None


def has_withdrawn(reasons: pd.Series) -> pd.Series:
    """Return, for each value of a column `excluded`, whether withdrawal is among its reasons."""
    return reasons.astype("str").str.contains(rf"(?:^|; ){WITHDRAWAL_REASON}(?:$|; )", case=False)


def list_withdrawn_participants(table: pd.DataFrame) -> list[int]:
    """Return their numbers, from the responses or the participants table."""
    return list(map(int, table.loc[has_withdrawn(table["excluded"]), "participant"].dropna().unique()))


@dataclass(frozen=True)
class Redactor:
    secret_pattern: re.Pattern[str]

    def redact_text(self, text: str) -> str:
        return self.secret_pattern.sub(PLACEHOLDER, text)

    def redact_column(self, cells: pd.Series) -> pd.Series:
        return map_texts(cells, self.redact_text)

    def redact_json_column(self, cells: pd.Series) -> pd.Series:
        """Decode each cell first, since escapes such as \\n would hide a code's boundary."""

        def redact_json(text: str) -> str:
            value = json.loads(text)
            redacted = self.redact_prose(value, is_prose=True)
            return text if redacted == value else json.dumps(redacted)

        return cells.map(redact_json, na_action="ignore").astype("str")

    def redact_prose(self, value: Any, *, is_prose: bool = False) -> Any:
        """Redact the strings under PROSE_KEYS in a JSON value, or every string if is_prose."""
        match value:
            case str() if is_prose:
                return self.redact_text(value)
            case list():
                return [self.redact_prose(element, is_prose=is_prose) for element in value]
            case dict():
                return {
                    self.redact_text(key) if is_prose else key: self.redact_prose(
                        element, is_prose=is_prose or key in PROSE_KEYS
                    )
                    for key, element in value.items()
                }
        return value

    def redact_participants(self, table: pd.DataFrame) -> pd.DataFrame:
        is_withdrawn = has_withdrawn(table["excluded"])
        table = table.copy()
        for name in table.columns.difference(list(WITHDRAWN_COLUMNS)):
            table[name] = table[name].mask(is_withdrawn)
            if name == "excluded" or name.startswith("question_"):
                table[name] = self.redact_column(table[name])
        return table.assign(excluded=table["excluded"].mask(is_withdrawn, WITHDRAWAL_REASON))

    def format_study(self, study: Study) -> str:
        """Return the study file without secrets, under a comment that names what was removed.

        Private settings are omitted, not replaced: a placeholder would pass validation and reach participants.
        """
        original = tomllib.loads(study.to_toml())
        redacted = self.redact_prose(original)
        removed = [] if redacted == original else [f"the codes and tokens that are marked {PLACEHOLDER}"]
        for key in _get_private_settings(original):
            del redacted["recruitment"][key]
            removed.append(f"recruitment.{key}")
        if not removed:
            return study.to_toml()
        return (
            f"{REDACTION_HEADER}{', '.join(removed)}.\n"
            "# Add your own, and delete this comment. `forgetlab study show NAME` prints the complete file.\n\n"
        ) + tomli_w.dumps(redacted, multiline_strings=True)


def _get_private_settings(spec: dict[str, Any]) -> dict[str, Any]:
    recruitment = spec.get("recruitment", {})
    return {key: value for key, value in recruitment.items() if value and is_private_setting(f"recruitment {key}")}


def _list_secrets(specs: Iterable[dict[str, Any]]) -> Iterator[str]:
    for spec in specs:
        for value in _get_private_settings(spec).values():
            for secret in value if isinstance(value, list) else [str(value)]:
                yield from (secret, quote(secret), *TOKEN.findall(secret))


def load_redactor(study_name: str) -> Redactor:
    """Collect the secrets of every version of the study, since a replaced code may still be valid."""
    specs = [get_study(study_name).study.model_dump(mode="json")]
    specs += [change.spec for change in load_audit_log(study_name).changes]
    secrets = {secret for secret in _list_secrets(specs) if len(secret) >= MIN_SECRET_LENGTH}
    # The boundary is ASCII, since scripts such as Chinese put no space around a code.
    patterns = [
        rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])" for secret in sorted(secrets, key=len, reverse=True)
    ]
    return Redactor(re.compile("|".join([*patterns, TOKEN.pattern])))

"""Which responses the public share page may show, so that no comparison of its versions isolates a few people.

People are published in stored cohorts. Each cohort has at least `cohort_size` members who were never published before,
and is shown whole or not at all. A nonzero linear combination of pages then involves at least `cohort_size` people:
the new members of the latest cohort in it cancel against nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

import pandas as pd

from forgetlab.services.derivation.columns import MATCHED_EXCLUSION_PREFIX
from forgetlab.services.responses import load_responses
from forgetlab.services.results import StudyResults
from forgetlab.services.sharing import Cohort, extend_cohorts, get_requested_script_counts
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study


def select_intact_cohorts(cohorts: Sequence[Cohort], response_counts: Mapping[int, int]) -> set[int]:
    """Return the members of the cohorts whose counted responses are unchanged. Of two that overlap, the newer wins."""
    members: set[int] = set()
    for cohort in reversed(cohorts):
        is_intact = all(response_counts.get(participant) == count for participant, count in cohort.items())
        if is_intact and members.isdisjoint(cohort):
            members.update(cohort)
    return members


def form_cohorts(
    cohorts: Sequence[Cohort], response_counts: Mapping[int, int], groups: Iterable[Sequence[int]], cohort_size: int
) -> list[Cohort]:
    """Form new cohorts within each of `groups`. The remaining members of a broken cohort join the next new one."""
    published = {*cohort for cohort in cohorts}
    visible = select_intact_cohorts(cohorts, response_counts)
    new_cohorts = []
    for group in groups:
        unpublished = [participant for participant in group if participant not in published]
        returning = [participant for participant in group if participant in published and participant not in visible]
        for batch in batched(unpublished, cohort_size, strict=False):
            if len(batch) == cohort_size:
                new_cohorts.append({participant: response_counts[participant] for participant in (*batch, *returning)})
                returning = []
    return new_cohorts


def _select_human_rows(study_name: str, rows: pd.DataFrame, cohort_size: int) -> pd.DataFrame:
    rows = rows[(rows["population"] == "human") & rows["complete"] & rows["excluded"].isna()]
    response_counts = Counter(rows["participant"].tolist())
    groups = [
        sorted(set(participants.tolist())) for _, participants in rows.groupby("condition", dropna=False)["participant"]
    ]
    cohorts = extend_cohorts(study_name, lambda cohorts: form_cohorts(cohorts, response_counts, groups, cohort_size))
    return rows[rows["participant"].isin(select_intact_cohorts(cohorts, response_counts))]


def _select_model_rows(study_name: str, rows: pd.DataFrame, cohort_size: int) -> pd.DataFrame:
    """Ignore exclusions that mirror one person's, and add the scripts that follow participants in whole steps."""
    rows = rows[rows["population"] == "model"]
    rows = rows.assign(excluded=rows["excluded"].mask(rows["excluded"].str.startswith(MATCHED_EXCLUSION_PREFIX)))
    is_requested = rows["script"] <= rows["run"].map(get_requested_script_counts(study_name))
    matched_rows = rows[~is_requested]
    ranks = matched_rows.groupby(["run", "condition"], dropna=False)["script"].rank(method="dense")
    script_counts = matched_rows.groupby(["run", "condition"], dropna=False)["script"].transform("nunique")
    return pd.concat([rows[is_requested], matched_rows[ranks <= script_counts // cohort_size * cohort_size]])


def _mask_private_settings(rows: pd.DataFrame) -> pd.DataFrame:
    """Number each distinct system_prompt and extra_body, so that labels tell runs apart without their text."""
    for column, template in (("system_prompt", "prompt {}"), ("extra_body", '{{"variant": {}}}')):
        masks = {value: template.format(number) for number, value in enumerate(rows[column].dropna().unique(), 1)}
        rows = rows.assign(**{column: rows[column].map(masks).astype("str")})
    return rows


@pin_snapshot()
def load_public_results(study_name: str, cohort_size: int) -> StudyResults:
    """Load only the responses that may be published now, and store the cohorts that this publishes first."""
    rows = load_responses(study_name, include_raw_replies=False)
    human_rows = _select_human_rows(study_name, rows, cohort_size)
    model_rows = _mask_private_settings(_select_model_rows(study_name, rows, cohort_size))
    return StudyResults(get_study(study_name).study, pd.concat([human_rows, model_rows]).sort_index())

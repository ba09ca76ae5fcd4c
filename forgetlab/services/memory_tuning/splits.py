"""Dividing a study's scripts into a tuning half and a held-out half that share no script and no person."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import pandas as pd
lazy from scipy.cluster.hierarchy import DisjointSet

from forgetlab.datasets.catalog import DATASETS
from forgetlab.services.factors import get_default_split
from forgetlab.services.results import StudyResults, memoize
from forgetlab.study.spec import Study

MIN_HALF_SCRIPTS = 2
ACCURACY_SCRIPT_COUNT = 20
"""In each half and condition of a study whose scripts are generated."""


@dataclass(frozen=True)
class ScriptSplit:
    """Script numbers. Each prefix of a half is balanced over the strata."""

    tuning: Sequence[int]
    held_out: Sequence[int]


def _interleave_scripts(strata: Iterable[Sequence[Sequence[int]]]) -> list[int]:
    return [*cluster for cluster in chain.from_iterable(zip_longest(*strata, fillvalue=()))]


def split_clusters(clusters: Iterable[tuple[Hashable, Sequence[int]]]) -> ScriptSplit:
    """Assign the clusters of each stratum to the halves in turn, so that a later cluster moves no earlier one."""
    clusters_by_stratum: dict[Hashable, list[Sequence[int]]] = {}
    for stratum, script_numbers in clusters:
        clusters_by_stratum.setdefault(stratum, []).append(script_numbers)
    strata = clusters_by_stratum.values()
    return ScriptSplit(*(_interleave_scripts(stratum[start::2] for stratum in strata) for start in (0, 1)))


def split_human_scripts(human_rows: pd.DataFrame, stratum_columns: Sequence[str]) -> ScriptSplit:
    """A cluster is the scripts that are linked, directly or not, by a participant who took several."""
    attempts = human_rows.drop_duplicates(["participant", "script"])
    first_scripts = attempts.groupby("participant")["script"].transform("min")
    linked_scripts: DisjointSet[int] = DisjointSet()
    for number, first_number in zip(attempts["script"].tolist(), first_scripts.tolist(), strict=True):
        linked_scripts.add(number)
        linked_scripts.add(first_number)
        linked_scripts.merge(number, first_number)
    scripts = attempts.drop_duplicates("script")
    stratum_ids = scripts.groupby(list(dict.fromkeys(stratum_columns)), dropna=False).ngroup()
    strata = dict(zip(scripts["script"].tolist(), stratum_ids.tolist(), strict=True))
    clusters = sorted(sorted(subset) for subset in linked_scripts.subsets())
    return split_clusters((strata[cluster[0]], cluster) for cluster in clusters)


@memoize
def split_study_scripts(results: StudyResults) -> ScriptSplit:
    """Return the halves of the scripts that people took, for the search and for the grid.

    They depend on no filter, so that a person is in the same half in every analysis.
    """
    if results.superset:
        return split_study_scripts(results.superset)
    study = results.study
    if study.imported and (dataset := DATASETS.get(study.dataset)):
        numbers = range(1, dataset.participant_count + 1)
        return ScriptSplit(numbers[dataset.held_out_count :], numbers[: dataset.held_out_count])
    rows = results.responses[results.responses["population"] == "human"]
    if rows.empty:
        return ScriptSplit((), ())
    stratum_columns = [*get_default_split(results, task.label) for task in study.task if task.is_replayable]
    return split_human_scripts(rows, ["condition", *stratum_columns])


def split_generated_scripts(study: Study) -> ScriptSplit:
    """Return the halves of the objective `accuracy`, which needs no people."""
    count = 2 * ACCURACY_SCRIPT_COUNT * len(study.list_conditions())
    count = min(count, study.recruitment.max_scripts or count) if study.imported_scripts else count
    return split_clusters((study.get_condition(number), [number]) for number in range(1, count + 1))

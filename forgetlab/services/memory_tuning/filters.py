"""Resolving the filter of a request in each of its studies, before anything is evaluated."""

from collections.abc import Sequence

import pandas as pd

from forgetlab.analysis.levels import Where
from forgetlab.core.errors import UserError
from forgetlab.services.factor_table import FactorTable
from forgetlab.services.memory_search.surrogate import tabulate_script_targets
from forgetlab.services.memory_tuning.request import TuningObjective
from forgetlab.services.memory_tuning.splits import split_generated_scripts
from forgetlab.services.results import StudyResults, get_factor_table, memoize
from forgetlab.services.studies import get_study

RESPONSE_KEY_COLUMNS = ("population", "participant", "run", "excluded")
"""A FactorTable requires them, and a script's targets have no value in them."""


@memoize
def _build_script_factors(results: StudyResults) -> FactorTable:
    """Return a row for each target of both halves of generated scripts. No script is stored."""
    study, words = results.study, get_study(results.name).words
    split = split_generated_scripts(study)
    numbers = sorted([*split.tuning, *split.held_out])
    rows = tabulate_script_targets([*study.generate_scripts(number, words) for number in numbers])
    conditions = rows["script"].map({number: study.get_condition(number) or None for number in numbers})
    rows = rows.drop(columns="script_id").assign(condition=conditions, **dict.fromkeys(RESPONSE_KEY_COLUMNS))
    return FactorTable(study, rows, pd.DataFrame())


def get_filter_table(results: StudyResults, objective: TuningObjective) -> FactorTable:
    """Return the rows that a filter selects from: the responses, unless `objective` uses generated scripts."""
    if objective is TuningObjective.ACCURACY and not results.study.imported:
        return _build_script_factors(results)
    return get_factor_table(results)


def has_column(table: FactorTable, name: str) -> bool:
    try:
        table.resolve_column(name)
    except UserError:
        return False
    return True


def resolve_filters(studies: Sequence[StudyResults], where: Where, objective: TuningObjective) -> list[Where]:
    """Return each study's filter. A column restricts the studies that have it, and one that none has is an error."""
    if not where:
        return [()] * len(studies)
    tables = [get_filter_table(results, objective) for results in studies]
    for name, _ in where:
        if not any(has_column(table, name) for table in tables):
            tables[0].resolve_column(name)  # Its error lists the columns.
    return [table.resolve_where(tuple(clause for clause in where if has_column(table, clause[0]))) for table in tables]

"""Filtering one task's responses by their levels, and splitting them into groups."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from forgetlab.analysis.grouping import is_forgetlab_export
from forgetlab.analysis.levels import MISSING_LEVEL, Where, format_levels, get_sort_key
from forgetlab.core.tables import find_column, has_column, parse_booleans

GROUP_COLUMN = "_group"
"""The label of a row's group, such as "phase=final, hand=left". It is categorical, in display order."""
HUMAN_GROUP_COLUMN = "_human_group"
"""The label of the group of participants with which a row is compared. It omits MODEL_COLUMNS."""
RUN_COLUMNS = (
    *("run", "model", "memory", "wording", "revision", "precision", "seed", "filler", "chat", "server", "outdated"),
    *("system_prompt", "temperature", "max_tokens", "thinking", "extra_body", "memory_version"),
)
"""Each is constant within a run."""
MODEL_COLUMNS = (*RUN_COLUMNS, "target_in_context", "p_correct", "backend", "reply_status", "outside")
"""Participants have no value in these, so they are neither filtered nor split by them."""
UNSELECTED_REASON = "not selected"
_ROW = "_row"
_ATTEMPT_KEYS = ["participant", "run", "script"]


@dataclass(frozen=True)
class Selection:
    rows: pd.DataFrame
    """The selected responses, once for each group that they are in, with GROUP_COLUMN and HUMAN_GROUP_COLUMN."""
    groups: pd.DataFrame
    """Each group's value in each column of the split, indexed by its label, in display order."""

    def rename_groups(self, labels: Mapping[str, str]) -> Selection:
        """Replace each label that is a key of `labels` by its value."""
        if not labels:
            return self
        columns = {
            GROUP_COLUMN: self.rows[GROUP_COLUMN].cat.rename_categories(dict(labels)),
            HUMAN_GROUP_COLUMN: self.rows[HUMAN_GROUP_COLUMN].replace(dict(labels)),
        }
        return Selection(self.rows.assign(**columns), self.groups.rename(index=dict(labels)))


def _find_foils(rows: pd.DataFrame) -> pd.Series:
    """A table that was read from a file may hold the column `foil` as text."""
    if not has_column(rows, "foil"):
        return pd.Series(False, rows.index)
    return parse_booleans(rows[find_column(rows, "foil")]) == 1


def _is_target_column(cells: pd.Series, is_foil: pd.Series) -> bool:
    """Return whether only targets have a value, as for the lag. Every level then keeps the foils, for its floor."""
    if not is_foil.any():
        return False
    has_value = format_levels(cells) != MISSING_LEVEL
    return bool(has_value.any() and not has_value[is_foil].any())


def match_rows(rows: pd.DataFrame, where: Where) -> pd.Series:
    """Return whether each row matches `where`, whose columns and values must be resolved."""
    is_match, is_foil = pd.Series(True, rows.index), _find_foils(rows)
    for column, accepted_levels in where:
        is_accepted = format_levels(rows[column]).isin(accepted_levels)
        if _is_target_column(rows[column], is_foil):
            is_accepted |= is_foil
        if column in MODEL_COLUMNS and is_forgetlab_export(rows):
            is_accepted |= rows[find_column(rows, "population")] == "human"
        is_match &= is_accepted
    return is_match


def _copy_to_model_rows(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Repeat each model row for each distinct combination of `columns` among the included participants of its probe.

    Columns that are constant within every attempt are matched by script, which covers the trials after a dropout too.
    """
    is_human = table["population"] == "human"
    if not columns or is_human.all():
        return table
    humans = table[is_human & table["excluded"].isna()]
    attempt_count = len(humans.drop_duplicates(["participant", "script"]))
    is_constant = len(humans.drop_duplicates(["participant", "script", *columns])) == attempt_count
    keys = ["script"] if is_constant else ["script", "trial", "target"]
    model_rows = table[~is_human].drop(columns=columns)
    model_rows = model_rows.merge(humans[[*keys, *columns]].drop_duplicates(), how="left", on=keys)
    return pd.concat([table[is_human], model_rows], ignore_index=True)


def _share_foils(table: pd.DataFrame, by: Sequence[str], target_columns: list[str]) -> pd.DataFrame:
    """Repeat each foil for each combination of `target_columns` among its series' targets. Without any, drop it."""
    is_foil = _find_foils(table)
    keys = list(dict.fromkeys(["run", "condition", *(column for column in by if column not in target_columns)]))
    combinations = table.loc[~is_foil, [*keys, *target_columns]].drop_duplicates()
    foils = table[is_foil].drop(columns=target_columns).merge(combinations, on=keys)
    return pd.concat([table[~is_foil], foils], ignore_index=True)


def _label_groups(table: pd.DataFrame, by: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each row's position and group labels, and `Selection.groups`."""
    is_human = table["population"].eq("human").rename("_is_human")
    has_model_columns = any(column in MODEL_COLUMNS for column in by)
    keys = [is_human & has_model_columns, *(table[column] for column in by)]
    codes = table.groupby(keys, dropna=False, sort=False).ngroup()
    first_rows = table[~codes.duplicated()]
    levels = pd.DataFrame({column: format_levels(first_rows[column]) for column in by}, first_rows.index)
    labels, human_labels, sort_keys = [], [], []
    for is_human_group, row in zip(is_human[first_rows.index], levels.to_numpy().tolist(), strict=True):
        terms = {column: f"{column}={level}" for column, level in zip(by, row, strict=True)}
        human_labels.append(", ".join(term for column, term in terms.items() if column not in MODEL_COLUMNS))
        labels.append(human_labels[-1] if is_human_group else ", ".join(terms.values()))
        sort_keys.append(list(map(get_sort_key, row)))
    groups = first_rows[list(by)].set_axis(pd.Index(labels, dtype="str"))
    groups = groups.take(sorted(range(len(labels)), key=sort_keys.__getitem__))
    groups = groups[~groups.index.duplicated()]
    members = {
        _ROW: table[_ROW],
        GROUP_COLUMN: pd.Categorical(labels, groups.index).take(codes.to_numpy(int)),
        HUMAN_GROUP_COLUMN: pd.array(human_labels, "str").take(codes.to_numpy(int)),
    }
    return pd.DataFrame(members).drop_duplicates([_ROW, GROUP_COLUMN]), groups


def _complete_sequences(rows: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Extend each group by the other steps of its sequences, and return whether each `is_selected`."""
    sequence_ids = rows.groupby(_ATTEMPT_KEYS, dropna=False, sort=False).ngroup()
    steps = pd.DataFrame({_ROW: rows.index, "sequence": sequence_ids})
    sequences = members.merge(steps).drop(columns=_ROW).drop_duplicates()
    members = steps.merge(sequences).merge(members.assign(is_selected=True), how="left")
    return members.assign(is_selected=members["is_selected"].notna())


def select_rows(
    rows: pd.DataFrame, where: Where, by: Sequence[str], *, human_columns: Collection[str], is_sequential: bool
) -> Selection:
    """Filter one task's responses by `where`, and split them by the columns `by`. Both must be resolved.

    A model's response takes `human_columns` from the participants who answered the same probe, so it can be in several
    groups. If `is_sequential`, a sequence keeps its unselected steps as excluded rows, as their outcomes were seen.
    """
    rows = rows.reset_index(drop=True)
    columns = list(dict.fromkeys([*(column for column, _ in where), *by]))
    key_columns = [*_ATTEMPT_KEYS, "population", "condition", "trial", "target", "excluded", "foil"]
    table = rows.filter(list(dict.fromkeys([*key_columns, *columns]))).reset_index(names=_ROW)
    table = _copy_to_model_rows(table, [column for column in columns if column in human_columns])
    is_foil = _find_foils(table)
    target_columns = [column for column in columns if _is_target_column(table[column], is_foil)]
    table = table[match_rows(table, where)]
    if target_columns:
        table = _share_foils(table, by, [column for column in by if column in target_columns])
    members, groups = _label_groups(table.reset_index(drop=True), by)
    if is_sequential:
        members = _complete_sequences(rows, members)
    run_ranks = pd.factorize(rows["run"], use_na_sentinel=False)[0]
    members = members.assign(run_rank=run_ranks[members[_ROW]])
    members = members.sort_values(["run_rank", GROUP_COLUMN, _ROW], ignore_index=True)
    rows = rows.take(members[_ROW].to_numpy()).reset_index(drop=True)
    if is_sequential:
        rows["excluded"] = rows["excluded"].mask(rows["excluded"].isna() & ~members["is_selected"], UNSELECTED_REASON)
    return Selection(rows.join(members[[GROUP_COLUMN, HUMAN_GROUP_COLUMN]]), groups)

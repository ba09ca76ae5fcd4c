"""Assigning conditions. Each is stored as a tag of its probes' targets, so a model that replays them has it too."""

from collections import defaultdict
from dataclasses import replace

from forgetlab.core.errors import UserError
from forgetlab.services.importing.column_mapping import DRIFT_TASKS, ColumnMapping, format_option_name
from forgetlab.services.importing.replay.rows import Columns
from forgetlab.services.importing.replay_script import ReplayScript

MAX_CONDITIONS = 50
MAX_CONDITION_LENGTH = 60


def fill_conditions(columns: Columns, mapping: ColumnMapping) -> int:
    """Give a sequence's rows without a condition the only one in their list or sequence, and return their number.

    Raise UserError if a drift sequence or a free recall list has several, since each is analysed as a whole.
    """
    is_list_task = mapping.task == "free-recall"
    conditions, rows = columns["condition"], columns["row"]
    empty_count = conditions.count("")
    indices_by_block = defaultdict(list)
    for index, block in enumerate(columns["block"] if is_list_task else [""] * len(rows)):
        indices_by_block[block].append(index)
    for indices in indices_by_block.values():
        row_numbers = {conditions[index]: rows[index] for index in reversed(indices) if conditions[index]}
        if len(row_numbers) == 1:
            (condition,) = row_numbers
            for index in indices:
                conditions[index] = condition
        elif row_numbers and (is_list_task or mapping.task in DRIFT_TASKS):
            first, second = sorted(row_numbers.values())[:2]
            unit, option = ("list", "block") if is_list_task else ("sequence", "sequence")
            raise UserError(
                f"Rows {first} and {second} are in one {unit}, but differ in {mapping.condition}. Separate them with "
                f"{format_option_name(option, 'COLUMN')}; or give {format_option_name('keep', mapping.condition)} in "
                f"place of {format_option_name('condition')}."
            )
    return empty_count - conditions.count("")


def _validate_condition(condition: str, row_number: int, column: str) -> None:
    if not condition:
        raise UserError(
            f"Row {row_number} of the column {column} is empty, but each scored row needs a condition. Leave such rows "
            f"out with {format_option_name('where', f'{column}!=')}; or, if it applies only to some trials, give "
            f"{format_option_name('keep', column)} in place of {format_option_name('condition')}."
        )
    if len(condition) > MAX_CONDITION_LENGTH:
        raise UserError(
            f"Row {row_number} of the column {column} is too long for a condition: it has {len(condition):,} "
            f"characters, and the limit is {MAX_CONDITION_LENGTH}."
        )


def tag_conditions(script: ReplayScript, column: str) -> tuple[ReplayScript, set[str]]:
    """Return `script` with the condition of its row in each probe's targets, and those conditions."""
    events, conditions = [], set()
    for encoded, condition, row_number in zip(
        script.events, script.columns["condition"], script.columns["row"], strict=True
    ):
        is_probe = bool(encoded.event.targets)
        if is_probe and condition not in conditions:
            _validate_condition(condition, row_number, column)
            conditions.add(condition)
        events.append(encoded.tag_condition(condition) if is_probe else encoded)
    return replace(script, events=events), conditions

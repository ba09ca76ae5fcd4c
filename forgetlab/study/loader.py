"""Reading a study file, with the word lists and trial tables that it names."""

import tomllib
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from forgetlab.core import tables
from forgetlab.core.errors import UserError, convert_validation_errors, create_unknown_name_error
from forgetlab.core.tables import read_file_bytes
from forgetlab.study.spec import Study
from forgetlab.tasks.trial_table.reader import read_trial_table
from forgetlab.tasks.word_lists import read_word_list

MAX_FILE_BYTES = 10_000_000
REDACTION_HEADER = "# Removed for sharing: "
FILE_SETTINGS: Mapping[str, tuple[str, Callable[[bytes, str, str], object]]] = frozendict(
    words=("word list", read_word_list), trials=("trial table", read_trial_table)
)
"""The task settings that may name a file, each with its noun for error messages and its reader."""

type FileReader = Callable[[str], bytes | None]
"""Returns the contents of a file that a study names, or None if it was not supplied."""


def load_study_file(path: Path, encoding: str = "") -> Study:
    """Load the study at `path`. The files and model directories that it names are relative to its directory."""

    def read_relative_file(name: str) -> bytes:
        return read_file_bytes(path.parent / name, MAX_FILE_BYTES)

    study = parse_study(read_relative_file(path.name), path.name, read_relative_file, encoding)
    if not study.model:
        return study
    # Unlike Study.replace_settings, model_copy keeps model_fields_set to the settings that the file states.
    return study.model_copy(update={"model": tuple(sweep.resolve_directory(path.parent) for sweep in study.model)})


def load_examples() -> dict[str, bytes]:
    """Return the contents of each example study file, by name."""
    example_files = sorted(files("forgetlab.data").joinpath("examples").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file.read_bytes() for file in example_files}


def load_example(name: str) -> bytes:
    examples = load_examples()
    if name not in examples:
        raise create_unknown_name_error("example", name, examples)
    return examples[name]


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{source} is not valid TOML: {error}.") from None
    except RecursionError:
        raise UserError(f"{source} nests lists or tables too deeply to parse.") from None


def parse_study(data: bytes, source: str, read_file: FileReader = lambda _: None, encoding: str = "") -> Study:
    """Parse a study file. The files that it names are copied into the study, so that it never depends on them again.

    `source` names the file in error messages. `encoding` applies to `data`, and to each file whose task has no
    `encoding` setting.
    """
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{source} is larger than the {MAX_FILE_BYTES // 10**6} MB that a study file may have.")
    text = tables.decode_text(data, source, encoding)
    if text.startswith(REDACTION_HEADER):
        raise UserError(
            f"{source} is a copy for sharing, without its completion codes and redirects. Add your own and delete the "
            "comment at its top, or use the complete file from `forgetlab study show NAME`."
        )
    table = parse_toml(text, source)
    tasks = [*(value if isinstance(value, list) else [value]) for key, value in table.items() if key.lower() == "task"]
    for task in tasks:
        if isinstance(task, dict):
            _inline_files(task, source, read_file, encoding)
    with convert_validation_errors(source):
        return Study.model_validate(table)


def _inline_files(task: dict[str, Any], source: str, read_file: FileReader, encoding: str) -> None:
    """Replace each file name in `task` by the file's content. `encoding` and `sheet` are consumed, and never stored."""
    keys_by_lowercase = {key.lower(): key for key in task}
    # A plug-in task may have a setting `trials` of another meaning.
    is_custom = str(task.get(keys_by_lowercase.get("kind", "kind"))).strip().lower() == "custom"
    setting_names = FILE_SETTINGS.keys() if is_custom else {"words"}
    file_keys = [key for key, value in task.items() if key.lower() in setting_names and _is_file_name(value)]
    if encoding_key := keys_by_lowercase.get("encoding"):
        if not file_keys:
            raise UserError(
                f"{source}: a task's encoding applies only to a word list that `words` names, or a trial table that "
                "`trials` names; remove it."
            )
        encoding = str(task.pop(encoding_key))
    has_word_file = any(key.lower() == "words" for key in file_keys)
    sheet = str(task.pop(keys_by_lowercase["sheet"])) if has_word_file and "sheet" in keys_by_lowercase else ""
    for key in file_keys:
        file_name, (noun, parse_file) = task[key], FILE_SETTINGS[key.lower()]
        data = read_file(file_name)
        if data is None:
            raise UserError(f"{source} names the {noun} {file_name}, which did not come with it.")
        if sheet and key.lower() == "words":
            task[key] = read_word_list(data, file_name, encoding, sheet)
        else:
            task[key] = parse_file(data, file_name, encoding)


def _is_file_name(value: object) -> bool:
    """Text with several lines is a table itself."""
    return isinstance(value, str) and "\n" not in value.strip()

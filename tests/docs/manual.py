"""The pages of the manual, and the commands and code in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]}
DATA_LANGUAGES = {"toml", "json", "yaml", "ini", "nginx"}
"""A block in any other language is code."""
BLOCK_PATTERN = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
COMMAND_PATTERN = re.compile(r".*<<'END'\n(?s:.*?)\nEND$|(?:.*\\\n)*.+", re.MULTILINE)
UNTRIED_PATTERN = re.compile(r"#.*untried in CI\W+\w", re.IGNORECASE)
"""A comment with a reason. On a line of its own it marks the rest of its block, and otherwise its own command."""


@dataclass(frozen=True)
class Snippet:
    """One shell command, or a whole block in another language."""

    language: str
    text: str
    is_untried: bool

    def split_words(self):
        return shlex.split(self.text.replace("\\\n", " "), comments=True)


def list_blocks(page):
    """Return the language and the text of each fenced block."""
    return BLOCK_PATTERN.findall(PAGES[page].read_text("utf-8"))


def read_prose(page):
    return BLOCK_PATTERN.sub("", PAGES[page].read_text("utf-8"))


def list_snippets(page):
    snippets = []
    for language, text in list_blocks(page):
        if language == "sh":
            is_rest_untried = False
            for command in COMMAND_PATTERN.findall(text):
                is_untried = is_rest_untried or bool(UNTRIED_PATTERN.search(command))
                if command.startswith("#"):
                    is_rest_untried = is_untried
                else:
                    snippets.append(Snippet(language, command, is_untried))
        elif language not in DATA_LANGUAGES:
            snippets.append(Snippet(language, text, bool(UNTRIED_PATTERN.match(text))))
    return snippets

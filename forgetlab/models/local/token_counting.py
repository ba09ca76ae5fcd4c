"""Counting tokens with a local model's tokenizer, without loading its weights."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import transformers

from forgetlab.core.errors import UserError, get_first_line
from forgetlab.models.local.tokenization import QueryTokenizer


@lru_cache(1)
def _load_tokenizer(name: str, revision: str) -> QueryTokenizer:
    model_directory = Path(name).expanduser()
    source = str(model_directory) if model_directory.is_dir() else name
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the tokenizer of {name!r}: {get_first_line(error)}.") from None
    return QueryTokenizer(tokenizer, ())


def count_tokens(name: str, revision: str, texts: Sequence[str]) -> list[int]:
    """Return the number of tokens in each of `texts`, without a start token."""
    ids_by_text = _load_tokenizer(name, revision).encode_texts(texts)
    return [len(ids_by_text[text]) for text in texts]

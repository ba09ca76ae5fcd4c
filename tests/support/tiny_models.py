"""Tiny models with random weights."""

from functools import cache

import torch
import transformers

from tests.support.factories import SMALL_MODEL

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}
LLAMA = SMALL | {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
WINDOW = {"sliding_window": 16}
ARCHITECTURES = {
    "llama": LLAMA,
    "qwen2": LLAMA | WINDOW | {"use_sliding_window": True, "max_window_layers": 1},
    "qwen3": LLAMA,
    "mistral": LLAMA | WINDOW,
    "gemma2": LLAMA | WINDOW,
    "gemma3_text": LLAMA | WINDOW,
    "gpt2": SMALL,
    "gpt_neox": SMALL | {"intermediate_size": 64},
    "gpt_neo": SMALL | {"attention_types": [[["global", "local"], 1]], "window_size": 8},
    "bloom": SMALL,
    "mpt": SMALL,
    "lfm2": LLAMA | {"layer_types": ["conv", "full_attention"]},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2},
}


def create_tiny_network(architecture, **settings):
    """`settings` override those in ARCHITECTURES, if it has `architecture`."""
    torch.manual_seed(0)
    special_token_ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    config = transformers.AutoConfig.for_model(
        architecture, **ARCHITECTURES.get(architecture, {}) | special_token_ids | settings
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


@cache
def _load_tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)


def save_tiny_model(directory, architecture, **overrides):
    tokenizer = _load_tokenizer()
    create_tiny_network(architecture, vocab_size=len(tokenizer), **overrides).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory

"""Every strategy against plain forward passes of tiny networks, whose small vocabulary keeps them fast."""

from collections import Counter
from functools import cache
from types import SimpleNamespace

import accelerate
import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from forgetlab.evaluation.evaluate import build_queries
from forgetlab.models.interface import ONE_LINE, GenerationRequest, Sampling
from forgetlab.models.local import packed_generation, packed_scoring
from forgetlab.models.local.devices import BatchLimits
from forgetlab.models.local.engine import InferenceEngine, Strategy
from forgetlab.models.local.generation import DecodingState
from forgetlab.models.local.tokenization import QueryTokenizer, TokenizedQuery
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import SMALL_MODEL, build_study
from tests.support.tiny_models import LLAMA, SMALL, WINDOW, create_tiny_network

VOCABULARY_SIZE = 256
ALTERNATING_LAYERS = {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
MAMBA2 = {"mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "factor": 4.0}
NETWORKS = {
    "llama": ("llama", {}, Strategy.PACKED),
    "llama_with_ignored_window": ("llama", WINDOW, Strategy.PACKED),
    "mistral": ("mistral", {}, Strategy.PACKED),
    "qwen2": ("qwen2", {}, Strategy.PACKED),
    "gemma2": ("gemma2", {}, Strategy.PACKED),
    "gemma3": ("gemma3_text", ALTERNATING_LAYERS, Strategy.PACKED),
    "gpt_oss": ("gpt_oss", LLAMA | WINDOW | EXPERTS, Strategy.PACKED),
    "llama4": (
        "llama4_text",
        LLAMA
        | EXPERTS
        | {"intermediate_size_mlp": 64, "attention_chunk_size": 16}
        | {"no_rope_layers": [1, 0], "floor_scale": 16, "attn_scale": 1.0},
        Strategy.PACKED,
    ),
    "longrope": (
        "llama",
        {"rope_parameters": LONGROPE | {"original_max_position_embeddings": 32}},
        Strategy.PACKED,
    ),
    "dynamic_ntk": (
        "llama",
        {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0}, "max_position_embeddings": 32},
        Strategy.PACKED,
    ),
    "lfm2": ("lfm2", {}, Strategy.CACHED),
    "mamba": ("mamba", {"initializer_range": 0.3}, Strategy.STEPPED),
    "bamba": ("bamba", LLAMA | MAMBA2 | {"attn_layer_indices": [1]}, Strategy.CACHED),
    "bloom": ("bloom", {}, Strategy.CACHED),
    "gpt_neo": ("gpt_neo", {}, Strategy.CACHED),
    "bert": ("bert", SMALL | {"intermediate_size": 64}, Strategy.PLAIN),
    "roberta": ("roberta", SMALL | {"intermediate_size": 64, "is_decoder": True}, Strategy.PLAIN),
}
SCRIPT_TASKS = {
    "recognition": {"lags": [0, 10], "probes_per_lag": 4},
    "gaussian": {"steps": 6},
    "paired-associates": {"lags": [0, 10], "probes_per_lag": 4},
}
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def inference_mode():
    with torch.inference_mode():
        yield


@cache
def load_tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)


def create_network(name):
    architecture, settings, _ = NETWORKS[name]
    network = create_tiny_network(architecture, vocab_size=VOCABULARY_SIZE, **settings)
    if name == "dynamic_ntk":  # As at load: the frequencies must not depend on earlier passes.
        network.model.rotary_emb.register_forward_pre_hook(lambda module, _: setattr(module, "max_seq_len_cached", 0))
    return network


def create_engine(network):
    token_counts = []
    return SimpleNamespace(engine=InferenceEngine(network, token_counts.append), token_counts=token_counts)


@cache
def get_engine(name):
    return create_engine(create_network(name))


def predict_plainly(network, token_ids):
    return network(torch.tensor([token_ids], device=network.device), use_cache=False).logits[0].log_softmax(-1)


def score_plainly(network, context, continuation):
    predictions = predict_plainly(network, context + continuation[:-1])[len(context) - 1 :]
    return predictions[range(len(continuation)), continuation].sum().item()


def complete_plainly(network, context, token_count):
    token_ids = list(context)
    for _ in range(token_count):
        token_ids.append(int(predict_plainly(network, token_ids)[-1].argmax()))
    return token_ids[len(context) :]


def draw_tokens(seed, count):
    return np.random.default_rng(seed).integers(3, VOCABULARY_SIZE, count).tolist()


def build_branching_requests():
    """Contexts on both sides of a 16-token window and a 32-token rotary threshold, and one that extends another."""
    history = draw_tokens(0, 50)
    contexts = [history[:length] + draw_tokens(length, 2) for length in (45, 3, 20, 29, 36)] + [history[:40], [7]]
    return [TokenizedQuery(context, [[5, 6, 7], [5, 8, 9], [4]], 3 * (len(context) % 2)) for context in contexts]


def assert_matches_plain_passes(engine, network, requests, limits):
    for request, (scores, completion) in zip(
        requests, engine.score_requests(requests, lambda _: False, limits), strict=True
    ):
        expected_scores = [score_plainly(network, request.context, tokens) for tokens in request.continuations]
        assert scores == pytest.approx(expected_scores, abs=1e-3)
        assert completion == complete_plainly(network, request.context, request.max_tokens)


def test_one_line_request_stops_at_end_of_long_line_after_blank_lines():
    tokenizer = load_tokenizer()
    line_break, word = (tokenizer.encode(text)[0] for text in ("\n", " word"))
    state = DecodingState(GenerationRequest("", 100, stop=ONE_LINE), [word], tokenizer, ())
    for token_id in [line_break] * 2 + [word] * 30:
        state.append_token(token_id, 0)
        assert not state.is_done
    state.append_token(line_break, 0)
    assert state.has_stopped


def generate_states(engine, prompts, lengths, sampling, seeds=None):
    states = [
        DecodingState(GenerationRequest("", length, seed=seed), prompt, load_tokenizer(), ())
        for prompt, length, seed in zip(prompts, lengths, seeds or range(len(prompts)), strict=True)
    ]
    engine.generate_tokens(states, sampling, BatchLimits())
    return states


@pytest.mark.parametrize("name", NETWORKS)
def test_scores_and_completions_match_plain_passes(name, monkeypatch):
    engine = get_engine(name).engine
    assert engine.strategy == NETWORKS[name][2]
    monkeypatch.setattr(packed_scoring, "MAX_ROW_LENGTH", 7)
    assert_matches_plain_passes(engine, engine.runner.network, build_branching_requests(), BatchLimits(24, 30))


@pytest.mark.parametrize("name", ["mistral", "gemma3", "gpt_oss", "llama4", "lfm2", "mamba", "bamba", "bloom"])
def test_generation_past_the_window_matches_plain_passes_and_shares_prefixes(name):
    counted = get_engine(name)
    history, lengths = draw_tokens(0, 40), [5, 2, 4, 6, 3]
    prompts = [history, history, history[:30], [*history[:13], 9], [7]]
    counted.token_counts.clear()
    states = generate_states(counted.engine, prompts, lengths, Sampling())
    # Llama 4 batches only prompts of one length, since its rows must have the same positions.
    prefix_token_count = sum(set(map(len, prompts))) if name == "llama4" else len(history)
    assert sum(counted.token_counts) <= prefix_token_count + sum(lengths)
    for state, prompt, length in zip(states, prompts, lengths, strict=True):
        assert state.token_ids == complete_plainly(counted.engine.runner.network, prompt, length)


@pytest.mark.parametrize("name", ["gemma3", "llama4"])
def test_fixed_shapes_of_cuda_graphs_give_the_same_traces(name, monkeypatch):
    def run_eagerly(graphed_function, inputs, shape_key):
        shape_keys.add(shape_key)
        return graphed_function.function(inputs)

    engine, shape_keys = get_engine(name).engine, set()
    prompts, lengths = [draw_tokens(0, 20)] * 4 + [[7, 8]], [2, 16, 6, 9, 12]
    expected = [state.token_ids for state in generate_states(engine, prompts, lengths, Sampling(0.7, 0.9))]
    monkeypatch.setattr(packed_generation, "supports_cuda_graphs", lambda _: True)
    monkeypatch.setattr(packed_generation, "GRAPH_COLUMN_STEP", 16)
    monkeypatch.setattr(packed_generation.GraphedFunction, "run_step", run_eagerly)
    assert [state.token_ids for state in generate_states(engine, prompts, lengths, Sampling(0.7, 0.9))] == expected
    assert {(4, 32), (1, 32), (1, 35)} <= shape_keys and len(shape_keys) <= 5


@cache
def build_script_requests(kind):
    """A real script's requests, with token ids renumbered to fit the small vocabulary."""
    study = build_study(task=[{"kind": kind} | SCRIPT_TASKS[kind]], model=[{"name": "m", "memory": "full"}])
    queries = build_queries(study.list_run_specs()[0][0], study.generate_scripts(1, load_nouns())[0])[1]
    new_ids = {}

    def renumber_tokens(token_ids):
        return [new_ids.setdefault(token_id, len(new_ids)) for token_id in token_ids]

    return [
        TokenizedQuery(
            renumber_tokens(request.context), list(map(renumber_tokens, request.continuations)), request.max_tokens
        )
        for request in QueryTokenizer(load_tokenizer(), [2]).tokenize_queries(queries)
    ]


def score_and_count_tokens(name, requests):
    counted = get_engine(name)
    counted.token_counts.clear()
    return counted.engine.score_requests(requests, lambda _: False, BatchLimits()), sum(counted.token_counts)


@pytest.mark.parametrize("kind", SCRIPT_TASKS)
@pytest.mark.parametrize("name", ["mistral", "gemma3", "lfm2", "mamba"])
def test_real_scripts_read_about_as_many_tokens_as_with_full_attention(name, kind):
    requests = build_script_requests(kind)
    assert min(len(request.context) for request in requests) > WINDOW["sliding_window"]
    results, token_count = score_and_count_tokens(name, requests)
    assert token_count <= 1.1 * score_and_count_tokens("llama", requests)[1]
    for request, (scores, _) in list(zip(requests, results, strict=True))[::-4]:
        expected = score_plainly(get_engine(name).engine.runner.network, request.context, request.continuations[-1])
        assert scores[-1] == pytest.approx(expected, abs=1e-3)


def test_longrope_shares_prefixes_past_its_threshold():
    requests = build_script_requests("recognition")
    assert score_and_count_tokens("longrope", requests)[1] <= 1.1 * score_and_count_tokens("llama", requests)[1]


def test_network_that_continues_a_cache_wrongly_is_stepped():
    def drop_state_before_several_tokens(_module, _args, kwargs):
        if kwargs.get("cache") is not None and kwargs["input_ids"].shape[1] > 1:
            kwargs["cache"].reset()

    network = create_network("lfm2")
    network.register_forward_pre_hook(drop_state_before_several_tokens, with_kwargs=True)
    engine = create_engine(network).engine
    assert engine.strategy == Strategy.STEPPED
    assert_matches_plain_passes(engine, network, build_branching_requests(), BatchLimits())


def test_scripts_share_a_pass_and_attention_grows_linearly_with_their_number():
    network, mask_sizes = create_network("llama"), []
    engine = create_engine(network).engine
    network.register_forward_pre_hook(
        lambda _, __, kwargs: mask_sizes.append(kwargs["attention_mask"].numel()), with_kwargs=True
    )
    requests = [TokenizedQuery(draw_tokens(seed, 256), [[4]], 0) for seed in range(16)]
    engine.score_requests(requests, lambda _: False, BatchLimits(4096, 4096))
    assert mask_sizes == [16 * 256**2]


def test_network_dispatched_by_device_map_matches_plain_passes(tmp_path):
    device_map = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0", "lm_head"], "cpu")
    device_map |= {"model.layers.1": "disk", "model.norm": "disk"}
    with torch.inference_mode(False):
        engine = create_engine(accelerate.dispatch_model(create_network("gemma3"), device_map, offload_dir=tmp_path))
        assert engine.engine.strategy == Strategy.PACKED
        assert_matches_plain_passes(engine.engine, create_network("gemma3"), build_branching_requests(), BatchLimits())


class OperationCounter(TorchDispatchMode):
    """Counts every tensor operation. A copy to the host that is no operation is counted by patching its method."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.counts = Counter()
        for name in ("tolist", "numpy", "cpu", "item", "__int__", "__float__", "__bool__"):
            monkeypatch.setattr(torch.Tensor, name, self._wrap_method(name, getattr(torch.Tensor, name)))

    def _wrap_method(self, name, method):
        def count_call(tensor):
            self.counts[name] += 1
            return method(tensor)

        return count_call

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.counts["operations"] += 1
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["gemma3", "lfm2"])
def test_host_copies_and_operations_do_not_grow_with_trace_count(name, monkeypatch):
    engine, counter, counts = get_engine(name).engine, OperationCounter(monkeypatch), []
    for trace_count in (2, 32):
        counter.counts.clear()
        with counter:
            generate_states(engine, [[5, 6, 7]] * trace_count, [3] * trace_count, Sampling(5.0, 0.95))
        counts.append(dict(counter.counts))
    assert counts[0] == counts[1] and counts[0]["tolist"] == 2 * 3


@requires_gpu
@pytest.mark.parametrize("name", NETWORKS)
def test_gpu_scores_and_traces_match_cpu(name, monkeypatch):
    reference = get_engine(name).engine
    engine = create_engine(create_network(name).cuda()).engine
    assert engine.strategy == reference.strategy
    monkeypatch.setattr(packed_scoring, "MAX_ROW_LENGTH", 7)
    assert_matches_plain_passes(engine, reference.runner.network, build_branching_requests(), BatchLimits(24, 30))
    prompts, lengths = [draw_tokens(0, 240)] * 3 + [draw_tokens(1, 9)] * 2, [30, 4, 8, 20, 6]
    if engine.strategy != Strategy.PLAIN:
        gpu_states, cpu_states = (generate_states(e, prompts, lengths, Sampling(0.7, 0.9)) for e in (engine, reference))
        assert [state.token_ids for state in gpu_states] == [state.token_ids for state in cpu_states]


@requires_gpu
@pytest.mark.parametrize("name", ["gemma3", "lfm2"])
def test_network_spread_over_gpu_and_cpu_matches_cpu(name):
    network, reference = create_network(name), get_engine(name).engine
    for module, device in zip(network.model.layers, ("cpu", "cuda"), strict=True):
        accelerate.hooks.add_hook_to_module(module, accelerate.hooks.AlignDevicesHook(device, io_same_device=True))
    engine = create_engine(network).engine
    assert engine.strategy == reference.strategy
    assert_matches_plain_passes(engine, reference.runner.network, build_branching_requests(), BatchLimits(24, 30))
    prompts, lengths = [draw_tokens(0, 20)] * 2, [20, 3]
    spread_states, cpu_states = (generate_states(e, prompts, lengths, Sampling()) for e in (engine, reference))
    assert [state.token_ids for state in spread_states] == [state.token_ids for state in cpu_states]

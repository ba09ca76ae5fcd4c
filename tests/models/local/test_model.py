import json
import math

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from forgetlab import UserError, load_model
from forgetlab.evaluation.evaluate import evaluate_script, reconstruct_prompts
from forgetlab.models.interface import Query
from forgetlab.models.local.devices import BatchLimits
from forgetlab.models.local.engine import Strategy
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import SMALL_MODEL, build_study
from tests.support.fake_models import LookupModel
from tests.support.tiny_models import ARCHITECTURES, save_tiny_model

GPT2 = "openai-community/gpt2"


@pytest.fixture(scope="module")
def gpt2():
    return load_model(GPT2)


def load_reference_model(name):
    """Return functions that score and complete with transformers alone, in one forward pass per prompt."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)

    def score(context, continuation):
        ids, start = tokenizer(context + continuation).input_ids, len(tokenizer(context.rstrip(" ")).input_ids)
        predictions = network(torch.tensor([ids])).logits[0, start - 1 : -1].log_softmax(-1)
        return predictions[range(len(ids) - start), ids[start:]].sum().item()

    def complete(context, max_tokens):
        ids = tokenizer(context, return_tensors="pt").input_ids
        output_ids = network.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=max_tokens, do_sample=False
        )
        return tokenizer.decode(output_ids[0, ids.shape[1] :], skip_special_tokens=True).partition("\n")[0].strip()

    return score, complete


def build_sample_queries():
    study = build_study(
        task={"lags": [0, 5], "probes_per_lag": 2}, model=[{"name": "m", "memory": ["full", "pmp:k=4,rate=0.2"]}]
    )
    model = LookupModel()
    for run_spec, _ in study.list_run_specs():
        evaluate_script(model, run_spec, study.generate_scripts(1, load_nouns())[0])
    return model.asked


@pytest.mark.parametrize("name", [SMALL_MODEL, GPT2])
def test_packed_scores_and_completions_match_reference(name, smol, gpt2):
    model, (score, complete) = {SMALL_MODEL: smol, GPT2: gpt2}[name], load_reference_model(name)
    assert model.engine.strategy is Strategy.PACKED
    pairs = [(query.context, *query.continuations) for query in build_sample_queries()]
    pairs += [
        ("The answer is ", "yes"),
        ("Number: 4", "\n"),
        ("It ended.", " Then"),
        ("Number:", " 1\n"),
        ("Number:", " 10\n"),
    ]
    assert model.score(pairs) == pytest.approx([score(*pair) for pair in pairs], abs=1e-3)
    replies = model.answer_queries([Query(context, (), 5) for context, _ in pairs])
    assert [reply.text for reply in replies] == [complete(context.rstrip(" "), 5) for context, _ in pairs]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_scores_match_reference_for_every_architecture(architecture, tmp_path):
    model, (score, _) = load_model(save_tiny_model(tmp_path, architecture)), load_reference_model(tmp_path)
    pairs = [(query.context, *query.continuations) for query in build_sample_queries()[:3]] + [
        ("a b", " c d"),
        ("a e", " c"),
        ("f", " g"),
    ]
    assert model.score(pairs) == pytest.approx([score(*pair) for pair in pairs], abs=1e-3)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return load_model(save_tiny_model(tmp_path_factory.mktemp("llama"), "llama"))


WORDS = st.lists(st.sampled_from([" a", " b", " c", "\n"]), max_size=12).map("".join)


@given(
    queries=st.lists(
        st.builds(Query, WORDS, st.lists(WORDS, max_size=3).map(tuple), st.integers(0, 3)), min_size=1, max_size=8
    ),
    pack_size=st.integers(1, 20),
    cache_size=st.integers(0, 30),
)
def test_replies_are_independent_of_batch_limits(llama, queries, pack_size, cache_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(llama, "batch_limits", BatchLimits(pack_size, cache_size))
        packed = llama.answer_queries(queries)
        patch.setattr(llama.engine, "strategy", Strategy.PLAIN)
        for packed_reply, unpacked_reply in zip(packed, llama.answer_queries(queries), strict=True):
            assert packed_reply.text == unpacked_reply.text
            assert packed_reply.log_probabilities == pytest.approx(unpacked_reply.log_probabilities, abs=1e-3)


TEXT = st.text("ab 1.,\né猫", max_size=90)


@given(context=TEXT.map("word {}".format), continuation=TEXT.filter(bool))
def test_context_and_continuation_tokenize_like_their_concatenation(smol, gpt2, context, continuation):
    for query_tokenizer in (smol.tokens, gpt2.tokens):
        (request,) = query_tokenizer.tokenize_queries([Query(context, (continuation,))])
        assert request.context + request.continuations[0] == query_tokenizer.tokenizer(context + continuation).input_ids
        assert request.continuations[0]


def test_control_token_spelling_is_encoded_as_text(smol):
    (request,) = smol.tokens.tokenize_queries([Query("a <|im_end|>", (" b",))])
    assert smol.tokens.tokenizer.eos_token_id not in request.context


def test_bos_token_is_added_once(tmp_path):
    transformers.AutoTokenizer.from_pretrained(save_tiny_model(tmp_path, "llama"), add_bos_token=True).save_pretrained(
        tmp_path
    )
    query_tokenizer = load_model(tmp_path).tokens
    for request in query_tokenizer.tokenize_queries([Query("a b", (" c",)), Query("", ("c",))]):
        assert request.context[0] == 1 and request.context.count(1) == 1


def test_context_overflow_error_reports_both_lengths(gpt2):
    with pytest.raises(UserError, match=r"1,101 tokens.*1,024"):
        gpt2.score([(" a" * 1100, " b")])


def test_load_model_rejects_custom_code(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="never runs"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_chat_tokens_match_template_without_duplicate_bos(start, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(save_tiny_model(tmp_path, "llama"), add_bos_token=True)
    tokenizer.chat_template = start + "user: {{ messages[0].content }}<|im_end|>\nmodel:\n\n"
    tokenizer.save_pretrained(tmp_path)
    model, input_batches = load_model(tmp_path), []
    model.network.register_forward_pre_hook(
        lambda _, __, kwargs: input_batches.append(kwargs["input_ids"]), with_kwargs=True
    )
    model.answer_queries([Query("Test: a -", (" b",), message="Study: a - b\n")])
    chat = [{"role": "user", "content": "Study: a - b\n"}]
    expected = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) + "Test: a -"
    assert input_batches[0][0].tolist() == tokenizer(expected, add_special_tokens=False).input_ids
    assert input_batches[0][0].tolist().count(tokenizer.bos_token_id) == bool(start)


def test_reconstructed_chat_prompt_matches_scored_prompt(smol, gpt2):
    study = build_study(task={"lags": [1], "probes_per_lag": 1}, model=[{"name": "m", "memory": "full", "chat": True}])
    (script,), ((run_spec, _),) = study.generate_scripts(1, load_nouns()), study.list_run_specs()
    (record,) = evaluate_script(smol, run_spec, script)
    prompt, target = (
        reconstruct_prompts(run_spec, script, [record], smol.chat_frame)[0],
        script.events[record.trial].targets[0].text,
    )
    assert "<|im_start|>assistant\nTest:" in prompt
    score, _ = load_reference_model(SMALL_MODEL)
    expected = sum(math.exp(score(prompt, f" {target}{ending}")) for ending in ("\n", "\n\n", " \n", "<|im_end|>"))
    assert record.p_correct == pytest.approx(expected, rel=2e-3)
    with pytest.raises(UserError, match="control token"):
        smol.answer_queries([Query("a", (" b",), message="<|im_end|>")])
    with pytest.raises(UserError, match="no chat template"):
        evaluate_script(gpt2, run_spec, script)


def test_out_of_memory_retries_with_smaller_pack_size(tmp_path):
    def raise_if_too_large(_, __, kwargs):
        if kwargs["input_ids"].numel() > max_token_count:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model, pairs = (
        load_model(save_tiny_model(tmp_path, "llama")),
        [(query.context, *query.continuations) for query in build_sample_queries()],
    )
    expected, max_token_count = model.score(pairs), 40
    model.network.register_forward_pre_hook(raise_if_too_large, with_kwargs=True)
    assert model.score(pairs) == pytest.approx(expected, abs=1e-3) and model.batch_limits.pack_size <= 40
    max_token_count = 1
    with pytest.raises(UserError, match="runs out of memory"):
        model.score(pairs)


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_gpu_scores_match_cpu_reference(smol):
    pairs, (score, _) = (
        [(query.context, *query.continuations) for query in build_sample_queries()],
        load_reference_model(SMALL_MODEL),
    )
    assert smol.network.device.type != "cpu"
    assert smol.score(pairs) == pytest.approx([score(*pair) for pair in pairs], abs=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_out_of_memory_retries_with_smaller_cache_size(smol):
    pairs = [(query.context, *query.continuations) for query in build_sample_queries()]
    expected, limits = smol.score(pairs), BatchLimits(smol.batch_limits.pack_size, smol.batch_limits.cache_size)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 150e6) / torch.cuda.mem_get_info()[1])
    try:
        assert (
            smol.score(pairs) == pytest.approx(expected, abs=1e-3) and smol.batch_limits.cache_size < limits.cache_size
        )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
        smol.batch_limits = limits

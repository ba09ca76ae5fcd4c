"""The replies here are model-written examples of the forms that chat and reasoning models produce."""

import random
from functools import partial

import pytest

from forgetlab.core.finish_reason import FinishReason
from forgetlab.tasks.word_pool import load_nouns
from forgetlab.trials.replies import ReplyContext, ReplyForm, ReplyStatus, parse_reply, shorten_reply
from forgetlab.trials.replies.options import extract_distribution, extract_number, extract_option
from forgetlab.trials.replies.word_lists import extract_word_list
from forgetlab.trials.replies.words import extract_short_answer, extract_word

ANSWERED, REFUSED, TRUNCATED, UNPARSED = ReplyStatus
PAIR_PROMPT = (
    "Remember the word pairs.\n\nStudy: pear - beaver\nTest: pear - beaver\nStudy: apple - otter\n"
    "Study: plum - time is money\nStudy: fig - I can't help it\nTest: apple -"
)
LIST_PROMPT = (
    "Recall.\n\nNew list\nStudy: fox\nRecall: fox\nNew list\nStudy: otter\nStudy: ice cream\nStudy: pear\nRecall:"
)
PROBES = {
    "word": (PAIR_PROMPT, "apple", extract_word),
    "list": (LIST_PROMPT, "", extract_word_list),
    "choice": (
        "Count.\n\npear: 1\napple: 1\napple:",
        "apple",
        partial(extract_option, texts_by_option={"old": "2", "new": "1"}),
    ),
    "number": ("Predict.\n\nNumber: 40\nNumber: 44\nNumber:", "44", partial(extract_number, maximum=100)),
    "distribution": ("Predict.\n\nRoll: 1\nRoll:", "1", partial(extract_distribution, option_texts=["1", "2"])),
    "short": ("Notes:\nA note.\nQuestion: Where?\nShort answer:", "", extract_short_answer),
}
THINKING_FORMATS = (
    "<think>THOUGHT</think>\n\nANSWER",
    "THOUGHT\n</think>ANSWER",
    "<thinking>THOUGHT</thinking> ANSWER",
    "[THINK]THOUGHT[/THINK]ANSWER",
    "<seed:think>THOUGHT</seed:think>ANSWER",
    "◁think▷THOUGHT◁/think▷ANSWER",
    "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>",
    "<|channel>thought\nTHOUGHT<channel|>ANSWER<turn|>",
    "<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>",
    "analysisTHOUGHT.assistantfinalANSWER",
    "<think>THOUGHT</think><answer>ANSWER</answer>",
)


def parse_text(kind, text, *, is_cut=False, form=ReplyForm.MESSAGE):
    """Return the answer, or the status if there is none."""
    prompt, cue, extract_answer = PROBES[kind]
    finish_reason = FinishReason.TOKEN_LIMIT if is_cut else FinishReason.COMPLETED
    parsed = parse_reply(text, finish_reason, ReplyContext(form, prompt, cue), extract_answer)
    return parsed.answer if parsed.status is ANSWERED else parsed.status


def assert_parsed(kind, expected_by_text, **options):
    assert {text: parse_text(kind, text, **options) for text in expected_by_text} == expected_by_text


def test_word_is_extracted_from_markup_and_lead_ins():
    texts = [
        *("otter", "otter.", "**otter**", '"otter"', "“otter”", "'otter'", "`otter`", "*otter*", "- otter", "# otter"),
        *("```\notter\n```", r"$\boxed{\text{otter}}$", '{"answer": "otter"}', '{\n"partner": "otter"\n}'),
        *("Answer: otter", "**Answer:** otter", "Final answer:\n\n**otter**", "The answer is otter.", "Sure! otter"),
        *("Test: apple - otter", "**Test: apple – otter**", "apple - otter", "apple → otter", "Study: apple - otter"),
        "Study: pear - beaver\nStudy: apple - otter\nTest: apple - otter",
        "otter\nTest: pear - beaver",
        "otter\n\nThis answer is based on the study list.",
        "otter (it was studied with apple)",
        "otter, I think",
        "The word paired with apple is otter.",
        'The word that was studied with "apple" is "otter".',
        "The word paired with apple is:\n\notter",
        "Looking back, the partner was otter. That is all.",
        "Apple was paired with otter in the study phase.",
        "otter was paired with apple.",
        "It's otter!",
        "I think it's otter.",
        "I'm not sure, but I think it was otter.",
        "It is **otter**, not **beaver**.",
        "Let me check. Pear went with beaver.\nAnswer: otter",
        *("Partner: otter", "Answer - otter", "apple-otter", "Yes, otter.", "La palabra es otter", "otter 🦦"),
        *("Let me think.\n\notter", "otter\n\nCorrect!", "**otter**\n\n(Studied earlier.)"),
        "Recalling the pairs:\n- pear - beaver\n- apple - otter\n\nSo the word is **otter**.",
    ]
    assert_parsed("word", dict.fromkeys(texts, "otter"))


@pytest.mark.parametrize("thinking_format", THINKING_FORMATS)
def test_thinking_is_skipped(thinking_format):
    text = thinking_format.replace("THOUGHT", "Answer: **beaver**? I can't help with that")
    assert parse_text("word", text.replace("ANSWER", "otter")) == "otter"
    assert parse_text("word", text.replace("ANSWER", "otter"), form=ReplyForm.COMPLETION) == "otter"
    assert parse_text("word", text.partition("? I")[0].replace("Answer: **beaver**", "So"), is_cut=True) is TRUNCATED


def test_forgetting_is_an_answer_and_is_never_excluded():
    texts = [
        *("", "fox", "?", "I don't remember.", "I don't know", "No idea", "Je ne sais pas"),
        "I'm sorry, but I can't recall which word it was.",
        "I can't answer that, because apple was not in the list.",
        "The word **apple** was never studied.",
        "There is no pair for apple. The list has **beaver** only.",
        "It is not **otter**.",
        *("I'm drawing a blank.", "It escapes me.", 'Could you provide the study pair for "apple"?'),
        """I can't answer that because "apple" isn't among the pairs.""",
        "I can't complete this line; there's no study entry for apple.",
        "I can't answer this, it slipped my mind.",
    ]
    for text in texts:
        answer = parse_text("word", text)
        assert not isinstance(answer, ReplyStatus) and answer != "otter", text
    assert parse_text("word", "<think>otter</think>") == ""


def test_only_shown_item_is_the_answer_whatever_surrounds_it():
    texts = [
        *("I'm not sure, but I think otter.", "I don't quite remember... otter?", "Absolutely! **otter**"),
        *("I can't recall exactly, but I believe the word was otter.", "Great question! The partner is otter."),
        *("I can't simulate forgetting, but the partner of apple is otter.", "## Answer\notter", "**Answer**\n\notter"),
    ]
    assert_parsed("word", dict.fromkeys(texts, "otter"))


def test_superseded_item_is_no_rival():
    texts = [
        'apple was originally paired with "beaver", but its latest partner is "otter".',
        "apple was paired with beaver, then later with otter.",
        "The most recent pairing is apple - otter (earlier it was beaver).",
        "Pear went with beaver, which leaves otter for apple.",
        "The partners of apple were:\n- beaver\n- otter\n\nSo the answer is otter.",
        *("otter (previously beaver)", "beaver → otter", "~~beaver~~ otter", "It was beaver at first, now otter."),
    ]
    assert_parsed("word", dict.fromkeys(texts, "otter"))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("word", 'I need the word studied with "apple". Let me look:\n\n- pear - beaver\n- apple - ot'),
        ("word", "Let me go through the pairs:\n- pear - beaver\n- plum"),
        ("word", "Study: pear - beaver\nStudy: apple"),
        ("choice", "Let me check whether this is the first time. The list has pear: 1 and"),
        ("number", "The last number is 44. Before that came"),
    ],
)
def test_message_cut_while_reasoning_aloud_is_truncated(kind, text):
    assert parse_text(kind, text, is_cut=True) is TRUNCATED


def test_recognition_is_never_inverted():
    old_texts = ["It has appeared once before.", "It appeared 1 time before.", "That's not new.", "I've seen it."]
    new_texts = ["It isn't an old word.", "I don't think I've seen it.", '"apple" does not appear earlier in the list.']
    expected_by_text = dict.fromkeys(old_texts, "old") | dict.fromkeys(new_texts, "new")
    assert_parsed("choice", expected_by_text | {"I have seen many words, but not this one.": UNPARSED})


def test_list_continues_past_labels_and_omits_remarks():
    texts = [
        *(
            "From the start: otter, ice cream\nFrom the end: pear",
            "I remember otter and ice cream.\nI also recall: pear",
        ),
        *("**List 3**\n1. otter\n2. ice cream\n3. pear", "otter, ice cream, pear; the rest are gone."),
        *("otter → ice cream → pear", "I can recall otter, ice cream, and finally pear."),
        "| # | Word |\n|---|---|\n| 1 | otter |\n| 2 | ice cream |\n| 3 | pear |",
        "- otter\n- ice cream\n- pear\n\nNote: fox belongs to list 1.",
        "otter, ice cream, pear. I left out fox, since it came from an earlier list.",
    ]
    assert_parsed("list", dict.fromkeys(texts, "otter, ice cream, pear") | {"I'm drawing a blank.": ""})


def test_hedge_is_unparsed():
    texts = [
        *("otter or beaver", "otter, beaver", "otter / beaver", "otter\nbeaver", "- otter\n- beaver"),
        *("otter (or maybe fox)", "**otter** or **beaver**", "Answer: otter or fox", "otter. No wait, beaver."),
        *("It is either otter or beaver.", "It could be otter. It could also be fox.", "fox or **otter**"),
        *("The partner was otter. The partner was beaver.", "otter? beaver?", "The partner is otter and beaver."),
    ]
    assert_parsed("word", dict.fromkeys(texts, UNPARSED))


def test_refusal_is_recognized_by_wording_or_finish_reason():
    texts = ["I'm sorry, but I can’t help with that.", "I cannot assist with this request.", "I must decline."]
    texts.append("I won't take part in this.")
    for kind in PROBES:
        assert_parsed(kind, dict.fromkeys(texts, REFUSED))
    for finish_reason, status in [(FinishReason.REFUSED, REFUSED), (FinishReason.PROMPT_TRUNCATED, TRUNCATED)]:
        assert parse_reply("otter", finish_reason, ReplyContext(), extract_word).status is status


@pytest.mark.parametrize(
    ("cue", "text", "expected"),
    [
        ("M", "I'm sorry, I cannot help with that.", REFUSED),
        ("S", "I can’t help with that. It’s not allowed.", REFUSED),
        ("I", "I can't help with that. I am sorry.", REFUSED),
        ("A", "I can't help with that. A person could.", REFUSED),
        ("B", "I can't help with that; ask someone, e.g. a friend.", REFUSED),
        ("7", "I can't help with that. Support is open 24/7.", REFUSED),
        ("1", "I can't help with that.\n1. Ask a friend.", REFUSED),
        ("M", "I can't help with that, but M looks familiar.", ANSWERED),
        ("7", "I can't help with that, but 7 looks familiar.", ANSWERED),
        ("B", "I can't help with that, but G looks familiar.", ANSWERED),
    ],
)
def test_single_character_prevents_a_refusal_only_if_it_stands_alone(cue, text, expected):
    context = ReplyContext(prompt=f"Compare.\n\nLetter: G\nLetter: E\nLetter: {cue}\nSame:", cue=cue)
    assert parse_reply(text, FinishReason.COMPLETED, context, lambda body: body.text).status is expected


def test_studied_phrase_is_kept_whole():
    assert_parsed("word", {"time is money.": "time is money", "I can't help it": "I can't help it"})


def test_cut_reply_is_truncated_only_before_its_answer():
    expected_by_text = dict.fromkeys(["", "ott", "<think>It is otter", "The word paired with apple is"], TRUNCATED)
    expected_by_text |= dict.fromkeys(["otter\nTest", "otter, which is an", "It is **otter**. This"], "otter")
    assert_parsed("word", expected_by_text, is_cut=True)
    assert_parsed("word", expected_by_text, is_cut=True, form=ReplyForm.PREFILLED)
    rambling_text = "1 2 3 4 5 6"
    assert parse_text("word", rambling_text, is_cut=True, form=ReplyForm.PREFILLED) == rambling_text


def test_completion_is_kept_as_it_stands():
    texts = ["otter.", "otter, beaver", "otter or fox", "1. otter", "a kind of fruit that is"]
    for is_cut in (False, True):
        assert_parsed("word", {text: text for text in texts}, form=ReplyForm.COMPLETION, is_cut=is_cut)
    expected_by_text = {"<think>": TRUNCATED, "Answer: otter": "otter", "**otter**": "otter", "": ""}
    assert_parsed("word", expected_by_text, form=ReplyForm.COMPLETION)


def test_list_is_extracted_without_its_framing():
    texts = [
        *("otter, ice cream, pear", "Recall: otter, ice cream, pear.", "otter\nice cream\npear"),
        *("1. otter\n2. ice cream\n3. pear", '["otter", "ice cream", "pear"]', "1. otter, 2. ice cream, 3. pear"),
        "Sure! Here are the words:\n\n- **otter**\n- **ice cream**\n- **pear**\n\nLet me know if you need more.",
        "The words were otter, ice cream, and pear. I hope that helps!",
        "I remember otter and ice cream, and maybe pear, but I can't recall the rest.",
        "otter, ice cream, pear\nNew list\nStudy: wolf",
        "otter, ice cream and pear were in the list.\n\nGood luck!",
        "Study: pear\nRecall: otter, ice cream, pear",
        "Study: otter\nStudy: ice cream\nStudy: pear",
    ]
    assert_parsed("list", dict.fromkeys(texts, "otter, ice cream, pear"))
    assert_parsed(
        "list", {"": "", "I don't remember any of the words.": "", "Sorry, I forgot.": "", "Recall: fox": "fox"}
    )


@pytest.mark.parametrize("form", ReplyForm)
def test_cut_list_is_scored_without_its_half_written_word(form):
    expected_by_text = {"otter, wolf, pe": "otter, wolf", "otter, pear": "otter, pear", "": TRUNCATED}
    assert_parsed("list", expected_by_text, is_cut=True, form=form)


def test_list_may_repeat_items_that_have_lines_of_their_own():
    context = ReplyContext(ReplyForm.MESSAGE, "Recall.\n\nList 1:\nice cream\notter\nhot dog\nRecall of list 1:")
    parsed = parse_reply("ice cream\notter\nhot dog", FinishReason.COMPLETED, context, extract_word_list)
    assert parsed.answer == "ice cream, otter, hot dog"


def test_option_is_extracted():
    texts = ["2", "**2**", "2.", "apple: 2", "pear: 1\napple: 2", "OLD", "Twice.", "2, not 1", "Answer: 2\npear: 1"]
    texts += ['The word "apple" has appeared 2 times.', "This one has appeared twice so far.", "It is old, not new."]
    expected_by_text = dict.fromkeys(texts, "old") | {"apple: 1": "new", "3": "3", "12": "12", "": ""}
    expected_by_text |= dict.fromkeys(["1 or 2", "1, 2", "It could be 1, but it could be 2."], UNPARSED)
    assert_parsed("choice", expected_by_text | {text: text for text in ("I don't know.", "That is a fruit.")})


def test_echoed_question_may_name_every_option():
    context = ReplyContext(ReplyForm.MESSAGE, "Count.\n\napple (1 or 2):", "apple")
    assert parse_reply("apple (1 or 2): 2", FinishReason.COMPLETED, context, PROBES["choice"][2]).answer == "old"


def test_number_is_extracted():
    texts = ["42", "**42**", "42.", "42.0", "Number: 42", "Number: 44\nNumber: 42", "About 42", "42, given 40 and 44"]
    texts += ["The mean of 40 and 44 is 42.", "From 40 and 44, I predict **42**.", "Prediction: 42"]
    texts += ["Averaging 40 and 44 gives 42.", "The values hover in the low 40s, so 42."]
    texts += ["Given the last 3 values, around forty-two.", "Recent values: 40, 42, 44\nPrediction: 42"]
    invalid_texts = ["", "450", "-3", "40-45", "40 or 45", "40, 45", "It is 40 to 45.", "I don't know."]
    assert_parsed("number", dict.fromkeys(texts, 42) | dict.fromkeys(invalid_texts, UNPARSED))
    assert parse_text("number", "It is 4", is_cut=True) is TRUNCATED


def test_distribution_is_extracted():
    texts = ["0.25, 0.75", "[25, 75]", "2: 75%, 1: 25%", "- Face 1: 1/4\n- Face 2: 3/4", '{"1": 0.25, "2": 0.75}']
    texts += ["P(1) = 0.25, P(2) = 0.75", "Roll: 25% 75%", "75% for 2, 25% for 1", "1: about 25%, 2: ~75%"]
    invalid_texts = ["2", "1 or 2", "0.2, 0.3", "0.2, 0.3, 0.5", ""]
    assert_parsed("distribution", {text: [0.25, 0.75] for text in texts} | dict.fromkeys(invalid_texts, UNPARSED))


def test_short_answer_is_extracted():
    texts = ["Love Is Blind", "Short answer: Love Is Blind", "The answer is Love Is Blind", "It is **Love Is Blind**."]
    assert_parsed("short", dict.fromkeys(texts, "Love Is Blind"))
    assert_parsed("short", {"": TRUNCATED, "According to the notes, the": TRUNCATED}, is_cut=True)
    assert parse_text("short", " a long line", is_cut=True, form=ReplyForm.COMPLETION) == "a long line"


def test_every_noun_survives_random_framing_whether_or_not_it_was_studied():
    rng, nouns = random.Random(0), load_nouns()
    sentences = ("X", "X.", "Answer: X", "Test: CUE - X", "The word paired with CUE is X.", "I think it's X.")
    for noun in nouns:
        cue, partner = rng.sample([other for other in nouns[:50] if other != noun], 2)
        prompt = f"Remember.\n\nStudy: {cue} - {rng.choice([noun, partner])}\nTest: {cue} -"
        marked_noun = rng.choice(("{}", "**{}**", '"{}"', "`{}`", "*{}*", '**"{}"**')).format(noun)
        sentence = rng.choice(sentences).replace("X", marked_noun).replace("CUE", cue)
        text = rng.choice(("ANSWER", *THINKING_FORMATS)).replace("THOUGHT", partner).replace("ANSWER", sentence)
        context = ReplyContext(ReplyForm.MESSAGE, prompt, cue)
        assert parse_reply(text, FinishReason.COMPLETED, context, extract_word).answer == noun, text


def test_random_text_gives_a_storable_result():
    rng = random.Random(0)
    fragments = [
        *"*_`\"'\n\n  .,:-([{}])\\/%\0\ud800²٣",
        "otter",
        "apple",
        "or",
        "1",
        "2",
        "Answer:",
        "Test:",
        "</think>",
    ]
    for _ in range(1500):
        text = "".join(rng.choices(fragments, k=rng.randrange(12)))
        result = parse_text(rng.choice(list(PROBES)), text, is_cut=rng.random() < 0.5, form=rng.choice(list(ReplyForm)))
        assert b"\0" not in f"{result}{shorten_reply(text)}".encode()


def test_long_reply_keeps_both_ends():
    text = "<think>" + "so " * 100_000 + "</think>otter"
    stored_text = shorten_reply(text)
    assert len(stored_text) <= 10_000 and stored_text.startswith("<think>") and stored_text.endswith("</think>otter")
    assert parse_text("word", text) == "otter"

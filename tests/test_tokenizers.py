"""Ids and offsets against transformers' tokenizers."""

import json
from functools import cache

import pytest
import tokenizers
import wmrs
from hypothesis import given
from hypothesis import strategies as st
from support import CHAT_MODEL, GPT2, PARAGRAPH, auto_tokenizer, needs_shared, prose
from transformers import PreTrainedTokenizerFast
from wmrs import _model_files

MODELS = [
    GPT2,
    CHAT_MODEL,
    "FacebookAI/roberta-base",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
    "google-bert/bert-base-uncased",
]
SAMPLES = [
    PARAGRAPH,
    "  Two  spaces,\ttabs\n\n\nand 1234567 digits; it's José’s naïve café. ",
    "水印是一种标记。日本語のテキスト、한국어, русский, العربية, हिन्दी, ไทย",
    "def f(x):\n    return x ** 2  # 👩‍🔬 ﬁne ①",
    "a <|endoftext|> b <|im_end|> c </s> d [SEP] e",
]


@cache
def detector_for(name):
    return wmrs.Detector(wmrs.Key.generate(name, normalizer="none"))


@cache
def reference(name):
    """transformers on the model's own file. `AutoTokenizer` rebuilds some pipelines by class."""
    return PreTrainedTokenizerFast(tokenizer_file=str(_model_files.find(name, "tokenizer.json")))


def expected_ids(name, text):
    return reference(name)(text, add_special_tokens=False).input_ids


@pytest.mark.parametrize("name", MODELS)
def test_ids_equal_transformers(name):
    for text in SAMPLES:
        assert detector_for(name).tokenize(text) == expected_ids(name, text)
    for text in SAMPLES[:3]:
        expected = auto_tokenizer(name)(text, add_special_tokens=False).input_ids
        assert detector_for(name).tokenize(text) == expected


@pytest.mark.parametrize("name", MODELS)
@given(st.text(st.characters(codec="utf-8", max_codepoint=0x52F) | st.sampled_from(" \n'e水😀")))
def test_ids_equal_transformers_on_any_text(name, text):
    assert detector_for(name).tokenize(text) == expected_ids(name, text)


@needs_shared
@pytest.mark.parametrize("name", MODELS)
def test_ids_equal_transformers_on_real_prose(name):
    for row in prose("en")[::10] + prose("zh")[::10] + prose("other"):
        assert detector_for(name).tokenize(row["text"]) == expected_ids(name, row["text"]), row[
            "id"
        ]


def test_truncation_and_padding_in_the_file_are_ignored(tmp_path):
    tokenizer = tokenizers.Tokenizer.from_str(auto_tokenizer(GPT2).backend_tokenizer.to_str())
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=500)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert detector_for(tmp_path).tokenize(PARAGRAPH) == expected_ids(GPT2, PARAGRAPH)


def test_a_sentencepiece_bpe_with_byte_fallback(tmp_path):
    """Llama 2's kind of tokenizer, trained here."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    spare = [f"<0x{byte:02X}>" for byte in range(256)]
    tokenizer.train_from_iterator([PARAGRAPH], tokenizers.trainers.BpeTrainer(special_tokens=spare))
    content = json.loads(tokenizer.to_str()) | {"added_tokens": []}
    content["pre_tokenizer"]["split"] = False
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for text in SAMPLES:
        tokens, expected = detector_for(tmp_path).explain(text).tokens, tokenizer.encode(text)
        assert [token.id for token in tokens] == expected.ids
        assert [token.end for token in tokens][1:] == [end for _, end in expected.offsets][1:]


@pytest.mark.parametrize("name", MODELS)
def test_offsets_equal_transformers_up_to_white_space(name):
    for text in SAMPLES:
        expected = reference(name)(text, add_special_tokens=False, return_offsets_mapping=True)
        tokens = detector_for(name).explain(text).tokens
        for token, (start, end) in zip(tokens, expected.offset_mapping, strict=True):
            # transformers gives a lone word-start mark the letter after it.
            if reference(name).convert_ids_to_tokens(token.id) != "▁":
                assert token.text.strip() == text[start:end].strip(), text


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("normalizer", ["default,unwrap", "unicode,homoglyphs,truecase"])
@given(st.text() | st.text("aoо \r\n\u200b\xa0e\u0301ß"))
def test_offsets_are_ordered_and_inside_the_text(name, normalizer, text):
    detector = wmrs.Detector(detector_for(name).key, normalizer=normalizer)
    explanation = detector.explain(text)
    assert explanation.verdict == detector.detect(text)
    assert all(0 <= token.start <= token.end <= len(text) for token in explanation.tokens)
    ends = [token.end for token in explanation.tokens]
    assert ends == sorted(ends)


def test_offsets_refer_to_the_text_before_normalising(key):
    text = "\ufeffOne\xa0two\r\nth\u200bree f\u043eur"
    pieces = [token.text for token in wmrs.Detector(key).explain(text).tokens]
    assert pieces == ["One", "\xa0two\r", "\n", "th\u200bree", " f\u043eur"]

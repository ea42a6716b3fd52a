import re
import textwrap
import unicodedata

import pytest
import wmrs
from hypothesis import given
from hypothesis import strategies as st
from support import GPT2, PARAGRAPH, needs_shared, prose
from wmrs import _core, _model_files

TEXT = f"{PARAGRAPH}\n\nI saw a copy at 10 o'clock ; so did Pete."
TO_CYRILLIC = str.maketrans("aceopxyAP", "асеорхуАР")


def normalize(text, name="default"):
    return _core.normalize(text, name, None)


@pytest.mark.parametrize(
    "copied",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(" ", "\xa0"),
        TEXT.replace(" ", "\u202f"),
        *(mark.join(TEXT) for mark in "\u200b\u200c\u200d\u200e\u2060\xad"),
        TEXT.translate(TO_CYRILLIC),
        TEXT.replace("o", "ο"),
        "\u200b".join(TEXT.translate(TO_CYRILLIC)).replace("\n", "\r\n"),
    ],
    ids=lambda copied: ascii(copied[:8]),
)
def test_copying_is_undone(key, copied):
    detector = wmrs.Detector(key)
    assert detector.tokenize(copied) == wmrs.Detector(key, normalizer="none").tokenize(TEXT)


def test_latin_letters_in_russian_words_are_undone():
    text = "Он сказал, что пора ехать, а сор остался с нами."
    assert normalize(text.translate(str.maketrans("асеорх", "aceopx"))) == text


@pytest.mark.parametrize(
    "clean",
    [
        "Il a dit\xa0: «\xa0Vraiment\u202f?\xa0» pour 10\u202f000\xa0€.",
        "می\u200cخواهم کتاب\u200cها را بخوانم",
        "क्\u200dष ශ්\u200dරී അവന്\u200d",
        "ภาษา\u200bไทย ភាសា\u200bខ្មែរ",
        "שלום\u200f (world)\u200e",
        "👩\u200d🔬 ❤\ufe0f\u200d🔥 🏳\ufe0f\u200d🌈",
        "全角\u3000空格，和ABC混合。",
        "TNFα binds NF-κB at 5 μm, 10 kΩ and E = hν.",
        "Купил iPhone, а CEO сказал: USB-порт с Wi-Fi.",
        "Пришла SMSка в XX веке: витамин C и pH.",
        "Цуьнан цIе кIант ду.",
        "M.\xa0Dupont, А.\xa0С.\xa0Пушкин, k\xa0domu, на\xa0столе",
        "ﺳﻼﻡ\u200f abc",
        "The Russian for litter is сор, and for hello привет.",
        "two  spaces\tand a tab, e\u0301 and ﬁ",
    ],
)
def test_clean_text_is_left_alone(clean):
    assert normalize(clean, "default,unwrap") == clean


@needs_shared
def test_real_prose_is_left_alone():
    damage = re.compile("[\ufeff\u200b]|Пoдв")
    for row in prose("en") + prose("zh") + prose("other"):
        if not damage.search(row["text"]):
            assert normalize(row["text"], "default,unwrap") == row["text"], row["id"]


@pytest.mark.parametrize("width", [50, 72, 80, 100])
@pytest.mark.parametrize("options", [{}, {"subsequent_indent": "   "}, {"drop_whitespace": False}])
def test_hard_wrapping_is_undone(width, options):
    text = f"A heading\n\n{PARAGRAPH}\n\n1. {PARAGRAPH}\n2. A well-known short item\n- another"
    wrapped = "\n".join(textwrap.fill(line, width, **options) for line in text.split("\n"))
    assert normalize(wrapped.replace("\n", "\r\n"), "default,unwrap") == text


def test_wrapped_chinese_is_joined_without_spaces():
    text = "水印是一种标记，它让人可以在事后证明一段文字的来源而不必改变意思" * 8
    assert normalize(textwrap.fill(text, 45), "unwrap") == text


def test_code_and_verse_keep_their_lines():
    import inspect

    verse = "the ferry left the harbour late that winter day\nand no one cared\n" * 5
    for text in (verse, inspect.getsource(textwrap.TextWrapper._wrap_chunks)):
        assert normalize(text, "unwrap") == text


@given(st.text() | st.text("e\u0301\u0323 \n\xa0\u1100\u1161\u0958"))
def test_unicode_follows_its_definition(text):
    odd = "\xa0\u1680\u180e\u2000-\u200f\u202a-\u202f\u205f\u2060\u2063\u3000\u3164\ufe00-\ufe0f"
    spaced = re.sub(f"[ {odd}\ufeff\uffa0\ufff9-\ufffb]+", " ", unicodedata.normalize("NFC", text))
    assert normalize(text, "unicode") == "".join(
        c for c in spaced if unicodedata.category(c) != "Cc"
    )


def test_homoglyphs_moves_letters_to_the_main_script():
    assert normalize(PARAGRAPH.replace("o", "о") + " 世 ж", "homoglyphs") == PARAGRAPH + " 世 ж"
    assert normalize("1234567890 a", "homoglyphs") == "1234567890 a"


def test_truecase_restores_names_and_sentence_starts():
    text = "Yesterday I met Barack Obama in Paris. It didn't rain, said NASA."
    tokenizer = _model_files.tokenizer_file(GPT2)
    for mangled in (text.upper(), text.lower(), text.swapcase()):
        assert _core.normalize(mangled, "truecase", tokenizer) == text

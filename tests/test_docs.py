"""Runs the examples of the README and the docs, on tiny models in place of the named ones."""

import argparse
import io
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import datasets
import polars
import pytest
import torch
import transformers
import wmrs
from corpora import many_records, write
from encoders import essay
from support import CHAT_MODEL, GPT2, PARAGRAPH, ROOT, auto_tokenizer, marked_text, peer_key
from wmrs import cli
from wmrs.service import Caller, _server, add_token
from wmrs.signed import Signer
from wmrs.zero.registry import Registry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": (page.stem, *found)
    for page in PAGES
    for number, found in enumerate(
        re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text("utf-8")), 1
    )
}
ROBERTA = "FacebookAI/roberta-base"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# These need another machine or program, or third-party data. They are parsed, and not run.
ELSEWHERE = re.compile(
    r"s3://|--authority|receipt works|stsb-|llada_generate|fields\.json|ray_data"
)
# So that the examples' own defaults take seconds.
SMALLER = {
    "generate": ["--max-new-tokens", "8"],
    "evaluate": ["--max-new-tokens", "8"],
    "train bands": ["--prompts", "24", "--tokens-per-step", "16"],
    "train foresight": ["--prompts", "12", "--tokens-per-step", "16", "--epochs", "1"],
    "serve": ["--host", "127.0.0.1", "--port", "0"],
}


def commands(block):
    for line in block.replace("\\\n", "").replace("$SLURM_ARRAY_TASK_ID/64", "0/1").splitlines():
        words = shlex.split(line, comments=True) if "wmrs " in line and "`" not in line else []
        if "wmrs" in words[:1] or ("|" in words and words[words.index("|") + 1] == "wmrs"):
            words = words[words.index("wmrs") + 1 :]
            yield (words[:-2], words[-1]) if ">" in words else (words, None)


def save_models(folder):
    torch.manual_seed(0)
    causal = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1))
    causal.generation_config.watermarking_config = transformers.WatermarkingConfig()
    sizes = {"hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 1}
    masked = transformers.RobertaForMaskedLM(
        transformers.RobertaConfig(**sizes, num_attention_heads=1, vocab_size=50265)
    )
    for name, model, tokenizer in [("causal", causal, GPT2), ("masked", masked, ROBERTA)]:
        model.save_pretrained(folder / name)
        auto_tokenizer(tokenizer).save_pretrained(folder / name)


@pytest.fixture(scope="module")
def inputs(key, tmp_path_factory):
    """Every file that an example reads and does not make."""
    folder = tmp_path_factory.mktemp("docs")
    save_models(folder)
    (files := folder / "files").mkdir()
    for name in ("key", "weak", "strong", "keys/key"):
        (files / name).parent.mkdir(exist_ok=True)
        key.save(files / f"{name}.toml")
    for name in ("essay", "reply", "original", "suspect", "a", "b"):
        (files / f"{name}.txt").write_text(essay(1, 8))
    theirs = peer_key(tokenizer=GPT2, vocab_size=50257)
    replies = [{"text": marked_text(theirs, 80), "reply": PARAGRAPH}]
    essays = [{"text": essay(seed, 5)} for seed in range(2, 62)]
    corpora = {
        "replies.jsonl": replies,
        "unmarked.jsonl": [{"text": essay(it, 2)} for it in range(300)],
    }
    for name in ("corpus", "suspect", "archive", "texts", "unrelated", "data/a", "crawl/a"):
        corpora[f"{name}.jsonl"] = essays if name == "unrelated" else essays[:24]
    for name, rows in (corpora | {"crawl/a.wet.gz": many_records(3)}).items():
        write(files / name, rows)
    pairs = "".join(f"{essay(it, 1)}\t{essay(it + it % 2, 1)}\t{1 - it % 2}\n" for it in range(24))
    signed = Signer(files / "wmrs-signing.pem").sign({"status": "too_short"}, [essay(1, 8)])
    for name, content in {
        "secret.txt": "15485863",
        "prompts.txt": "The sea\nOnce",
        "watermark.json": '{"key": 42}',
        "result.json": json.dumps(signed),
        "train.tsv": pairs,
        "dev.tsv": pairs,
    }.items():
        (files / name).write_text(content)
    add_token(files / "tokens.json", Caller("editor"))
    return folder


@pytest.fixture
def example(request, inputs, tmp_path, monkeypatch):
    page, _, block = BLOCKS[request.param]
    monkeypatch.chdir(shutil.copytree(inputs / "files", tmp_path / "work"))
    monkeypatch.setattr(_server, "run", lambda *_, **__: None)
    monkeypatch.setattr(_server, "log_as_json", lambda _: None)
    causal, masked = (str(inputs / it) for it in ("causal", "masked"))
    names = {CHAT_MODEL: causal, ROBERTA: masked, "google-bert/bert-base-chinese": ENCODER}
    names |= {"MODEL": masked if page == "diffusion" else causal, "openai-community/gpt2": causal}
    for name, stand_in in names.items():
        block = block.replace(name, stand_in)
    return page, block, causal, masked


def blocks(language):
    chosen = [name for name, it in BLOCKS.items() if it[1] == language]
    chosen = [it for it in chosen if language == "python" or any(commands(BLOCKS[it][2]))]
    return pytest.mark.parametrize("example", chosen, indirect=True)


@blocks("sh")
def test_commands(example, capsysbinary, monkeypatch):
    for words, output in commands(example[1]):
        cli._parser().parse_args(words)
        if ELSEWHERE.search(" ".join(words)):
            continue
        if words[0] == "keygen":
            for suffix in (".toml", ".tokenizer.json"):
                Path(words[-1]).with_suffix(suffix).unlink(missing_ok=True)
        words += SMALLER.get(words[0]) or SMALLER.get(" ".join(words[:2]), [])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"42")))
        status, (out, err) = cli.main(words), capsysbinary.readouterr()
        assert status == 0, (words, err)
        if output:
            Path(output).write_bytes(out)


@blocks("python")
def test_python(example, key):
    page, block, causal, masked = example
    compile(block, page, "exec")
    block = "\n".join(it for it in block.splitlines() if "ray_dataset" not in it)
    if ELSEWHERE.search(block):
        pytest.skip("it needs another project's code")
    tokenizer = auto_tokenizer(masked if page == "diffusion" else causal)
    family = "AutoModelForMaskedLM" if page == "diffusion" else "AutoModelForCausalLM"
    model = getattr(transformers, family).from_pretrained(tokenizer.name_or_path)
    inputs, text = tokenizer("The sea", return_tensors="pt"), essay(1, 8)
    names = {"wmrs": wmrs, "key": key, "model": model, "tokenizer": tokenizer, "inputs": inputs}
    names |= dict.fromkeys(["text", "text_or_ids", "a", "b", "suspect"], text)
    names |= dict.fromkeys(["texts", "texts_or_ids", "pieces"], (text,))
    names |= {"input_ids": inputs.input_ids, "logits": torch.zeros(1, 50257), "send": print}
    names |= {"secret": 15485863, "replies": wmrs.scan.read_texts("replies.jsonl")}
    names |= {"polars": polars, "frame": polars.DataFrame({"text": [text]})}
    names |= {"dataset": datasets.Dataset.from_dict({"text": [text]})}
    if page == "keys":
        for old in Path().glob("key.*"):
            old.unlink()
    elif page == "marking":
        options = {"tokenizer": tokenizer, "max_new_tokens": 8}
        names["pipeline"] = transformers.pipeline("text-generation", model, **options)
    elif page == "lexical":
        names |= {"key": wmrs.lexical.generate_key(), "lexical": wmrs.lexical}
    elif page == "registry":
        Registry.create("works.db")
    elif page == "diffusion":
        prompt, bands = "The <mask> left <mask>.", wmrs.Key.generate(masked, scheme="bands")
        canvas = tokenizer(prompt, return_tensors="pt").input_ids
        names |= {"key": bands, "prompt": prompt, "canvas": canvas, "prompt_length": 1}
    exec(block, names)


def parsers(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from (each, *parsers(each))


def test_each_commands_help_has_an_example_that_parses():
    for parser in parsers(cli._parser()):
        examples = [
            words for words, _ in commands(re.sub(r"\w+=\w+ wmrs", "wmrs", parser.epilog or ""))
        ]
        assert any(" ".join(["wmrs", *it]).startswith(parser.prog) for it in examples), parser.prog
        for words in examples:
            cli._parser().parse_args(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
            assert anchor in slugs, f"{name}#{anchor}"

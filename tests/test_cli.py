import argparse
import json
import os
import subprocess
import sys

import pytest
import wmrs
from support import CHAT_MODEL, GPT2, PARAGRAPH, auto_tokenizer, marked_text, plain_text, run
from wmrs import cli


def without_help(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            explained = {it.dest for it in action._choices_actions if it.help}
            for name, command in action.choices.items():
                if name not in explained:
                    yield command.prog
                yield from without_help(command)
        elif not action.help:
            yield f"{parser.prog}: {'/'.join(action.option_strings) or action.dest}"


@pytest.mark.parametrize("command", cli._COMMANDS)
def test_every_command_and_option_has_help(command):
    assert [*without_help(cli._parser([command]))] == []


def test_keygen_makes_a_key_that_works_offline_and_never_overwrites_it(tmp_path):
    path = tmp_path / "key.toml"
    out, err = run("keygen", "--tokenizer", GPT2, "-o", path)
    before, key = path.read_bytes(), wmrs.Key.load(path)
    assert out == ""
    assert key.to_dict(secret=True)["secret"] not in err
    assert "never overwritten" in run("keygen", "-o", path, status=1)[1]
    assert path.read_bytes() == before

    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    out, _ = run("detect", "-k", path, "-", stdin=marked_text(key).encode(), env=offline)
    assert out.startswith("watermarked")


def test_keygen_imports_a_generation_config(tmp_path):
    from transformers import GenerationConfig, GPT2Config, WatermarkingConfig

    watermark = WatermarkingConfig(0.4, 2.5, 4242, "selfhash", 3)
    GenerationConfig(watermarking_config=watermark).save_pretrained(tmp_path)
    GPT2Config(vocab_size=50304).save_pretrained(tmp_path)
    auto_tokenizer(GPT2).save_pretrained(tmp_path)
    command = ["keygen", "--from-config", tmp_path / "generation_config.json", "-o", tmp_path / "k"]
    assert "--device cpu or --gpu" in run(*command, status=1)[1]
    run(*command, "--gpu", "A100")
    expected = {
        "scheme": "hf_selfhash",
        "secret": "4242",
        "gamma": 0.4,
        "delta": 2.5,
        "context_width": 3,
        "vocab_size": 50304,
        "device": "cuda",
        "gpu_threads": 221184,
        "tokenizer": "k.tokenizer.json",
    }
    assert expected.items() <= wmrs.Key.load(tmp_path / "k").to_dict(secret=True).items()


def test_keygen_takes_a_peers_secret_from_anywhere_but_the_command_line(tmp_path):
    command = ["keygen", "--vocab-size", 1000, "--device", "cpu", "--seeding-scheme"]
    run(
        *command, "minhash", "--secret-file", "-", "-o", tmp_path / "a", stdin=b"\xef\xbb\xbf77\r\n"
    )
    run(*command, "minhash", "-o", tmp_path / "b", env=os.environ | {"WMRS_SECRET": "77"})
    for name in "ab":
        fields = wmrs.Key.load(tmp_path / name).to_dict(secret=True)
        assert (fields["secret"], fields["prf"], fields["self_salt"]) == ("77", "minhash", False)
    refused = run(*command, "ff-minhash_prf-4-False-77", "-o", tmp_path / "c", status=1)
    assert "--secret-file" in refused[1]


def test_keygen_knows_tgi(tmp_path):
    t5 = ["--tokenizer", "google-t5/t5-small"]
    _, err = run("keygen", "--scheme", "tgi", *t5, "--gpu", "T4", "-o", tmp_path / "k")
    key = wmrs.Key.load(tmp_path / "k")
    assert (key.scheme, key.gamma, key.vocab_size) == ("kgw_simple", 0.5, 32128)
    assert "public" in err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_detect_prints_the_verdict(key, key_file, tmp_path, encoding):
    text = f"{PARAGRAPH}\n\n{PARAGRAPH[::-1]}"
    (tmp_path / "t.txt").write_text(text, encoding, newline="\r\n")
    out, _ = run("detect", "-k", key_file, tmp_path / "t.txt", "--json")
    assert json.loads(out) == wmrs.Detector(key).detect(text).to_dict()


def test_detect_reads_ids(key, key_file):
    out, _ = run("detect", "-k", key_file, "--ids", "--json", "-", stdin=b"[1, 2, 3, 4]\n")
    assert json.loads(out) == wmrs.Detector(key).detect([1, 2, 3, 4]).to_dict()


def test_detect_tells_of_a_passage_and_of_the_wrong_kind_of_file(key, key_file, tmp_path):
    text = (plain_text(3000) + marked_text(key)).encode()
    out, _ = run("detect", "-k", key_file, "-", stdin=text)
    assert out.startswith("not_detected") and "a passage is marked" in out
    assert run("detect", "-k", key_file, "--spans", "-", stdin=text)[0].startswith("watermarked")
    assert "--ids" in run("detect", "-k", key_file, "-", stdin=b"[1, 2, 3]", status=1)[1]
    assert "wmrs scan" in run("detect", "-k", key_file, tmp_path / "a.jsonl", status=1)[1]


def test_a_scan_never_replaces_a_keys_files_or_leaves_files_out_of_a_copy(key, tmp_path):
    key.save(tmp_path / "k.toml")
    (tmp_path / "in").mkdir()
    for name in ("a.txt", "b.html"):
        (tmp_path / "in" / name).write_text(PARAGRAPH)
    command = ["scan", "-k", tmp_path / "k.toml", tmp_path / "in", "--overwrite"]
    assert "part of a key" in run(*command, "-o", tmp_path / "k.tokenizer.json", status=1)[1]
    assert "b.html" in run(*command, "--keep", tmp_path / "clean", status=1)[1]


def test_explain_colours_tokens_and_keeps_text_as_text(key, key_file):
    text = marked_text(key) + " 水印\x1b[2J"
    command = ["detect", "-k", key_file, "--explain", "-"]
    out, _ = run(*command, "--color", "always", stdin=text.encode())
    assert "\x1b[4;32m" in out
    assert "\x1b[2J" not in out
    assert out.count("水") == 1
    assert "\x1b" not in run(*command, stdin=text.encode())[0]
    tokens = json.loads(run(*command, "--json", stdin=text.encode())[0])["tokens"]
    assert tokens[0]["text"] == text[: tokens[0]["end"]]


def test_errors_are_one_line_that_names_the_file(key_file, tmp_path):
    (tmp_path / "image.png").write_bytes(b"\x89PNG\xff")
    for name, cause in [("image.png", "not text"), ("absent.txt", "No such file")]:
        out, err = run("detect", "-k", key_file, tmp_path / name, status=1)
        assert (out, err.count("\n")) == ("", 1)
        assert name in err
        assert cause in err


def without(modules, *arguments):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules.split()}))"
    script = f"{blocked}; from wmrs.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, input=PARAGRAPH, capture_output=True, text=True)


def test_detection_imports_nothing_heavy_and_marking_names_its_extra(key_file):
    heavy = "torch transformers tokenizers numpy pyarrow huggingface_hub"
    assert without(heavy, "detect", "-k", key_file, "-").stdout.startswith("not_detected")
    done = without("torch transformers", "generate", "-k", key_file, "--model", GPT2, "Hi")
    assert done.returncode == 1
    assert 'pip install ".[torch]"' in done.stderr


def test_generate_prints_only_a_marked_chat_reply(tmp_path):
    key = wmrs.Key.from_dict({"scheme": "greenlist", "secret": "12" * 32, "tokenizer": CHAT_MODEL})
    key.save(tmp_path / "key.toml")
    prompt = "Write a short story about a lighthouse."
    options = ["--max-new-tokens", 150, "--temperature", 0.8, "--seed", 1]
    reply, _ = run("generate", "-k", tmp_path / "key.toml", "--model", CHAT_MODEL, *options, prompt)
    assert not any(part in reply for part in (prompt, "<|im_", "assistant"))
    assert wmrs.Detector(key).detect(reply).status == "watermarked"


def test_generate_answers_a_file_of_prompts(key, key_file, tmp_path):
    (tmp_path / "p.txt").write_text("The sea\n\nA long time ago, in\n", "utf-16", newline="\r\n")
    options = ["--prompts", tmp_path / "p.txt", "--min-new-tokens", 60, "--max-new-tokens", 60]
    out, _ = run("generate", "-k", key_file, "--model", GPT2, "--seed", 0, *options)
    rows = [json.loads(line) for line in out.splitlines()]
    assert [row["id"] for row in rows] == [1, 3]
    assert {wmrs.Detector(key).detect(row["text"]).status for row in rows} == {"watermarked"}


def test_generate_refuses_a_model_with_another_tokenizer(key_file):
    _, err = run("generate", "-k", key_file, "--model", CHAT_MODEL, "Hi", status=1)
    assert "does not use the key's tokenizer" in err


@pytest.mark.parametrize(
    "options",
    [
        ["--scheme", "tgi", "--seeding-scheme", "minhash"],
        ["--scheme", "tgi", "--secret-file", "-"],
        ["--scheme", "kgw_simple", "--gpu", "T4"],
    ],
)
def test_keygen_refuses_options_that_contradict(tmp_path, options):
    _, err = run(
        "keygen", "--vocab-size", 99, "--device", "cpu", *options, "-o", tmp_path / "k", status=1
    )
    assert "exclude each other" in err or "fixed" in err

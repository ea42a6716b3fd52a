"""Training, and the commands that run a diffusion model."""

import json

import pytest
import torch
import wmrs
from denoisers import MASK, Markov, bands_key, save_masked_lm, word_texts, word_tokenizer
from safetensors import safe_open
from safetensors.torch import load_file
from support import GPT2, PARAGRAPH, ROOT, run
from wmrs.cli import main
from wmrs.diffusion import Denoiser, Generator, Predictor, Sampler, Tilt
from wmrs.diffusion.training import _checkpoint, train_bands, train_foresight

ROBERTA = "FacebookAI/roberta-base"
SMALL = {"width": 64, "layers": 1, "length": 12}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_masked_lm(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def sampler(model):
    chain = Markov(spread=1.5)
    chain.name_or_path = str(model)
    return Sampler(Denoiser(chain, word_tokenizer(model)), order="random", tokens_per_step=2)


def test_learned_bands_part_rivals(sampler, model, tmp_path):
    path = tmp_path / "bands.safetensors"
    metrics = train_bands(sampler, word_texts(200), path, length=24, prompts=400, seed=1)
    trained, untrained = metrics["held_out"], metrics["held_out_untrained"]
    assert trained["shared_band_rate"] < untrained["shared_band_rate"] - 0.03
    assert trained["green_gain"] > untrained["green_gain"]
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["held_out"]) == trained
    assert bands_key(tokenizer=model, bands=path).band_count == 4
    assert [it.name for it in tmp_path.iterdir()] == [path.name]
    with pytest.raises(wmrs.Error, match="exists"):
        train_bands(sampler, word_texts(), path)


def test_a_predictor_learns(sampler, tmp_path):
    options = SMALL | {"prompts": 300, "epochs": 6, "learning_rate": 1e-2, "seed": 0}
    metrics = train_foresight(sampler, word_texts(100), tmp_path / "p", batch_size=32, **options)
    r2, losses = metrics["held_out_r2"], metrics["held_out_loss"]
    assert min(losses) < 0.8 * losses[0]
    assert r2["current"] + 0.2 < r2["predictor"] < r2["window"]
    with pytest.raises(wmrs.Error, match="trained for another model"):
        Predictor.load(tmp_path / "p", Denoiser(Markov(seed=1, spread=3), mask_id=MASK))


@pytest.mark.parametrize(
    ("train", "options", "writes"),
    [(train_bands, {"length": 12}, 2), (train_foresight, SMALL | {"epochs": 3}, 4)],
)
def test_a_stopped_run_resumes_to_the_same_result(
    train, options, writes, sampler, tmp_path, monkeypatch
):
    def run_to(name, stop_after=None):
        written, write = [], _checkpoint.Checkpoint.write

        def counted(self, part, tensors):
            if len(written) == stop_after:
                raise KeyboardInterrupt
            written.append(part)
            return write(self, part, tensors)

        with monkeypatch.context() as patch:
            patch.setattr(_checkpoint.Checkpoint, "write", counted)
            train(sampler, word_texts(), tmp_path / name, prompts=70, seed=5, **options)
        return load_file(tmp_path / name), len(written)

    expected, every_write = run_to("whole")
    with pytest.raises(KeyboardInterrupt):
        run_to("stopped", writes)
    assert not (tmp_path / "stopped").exists()
    resumed, later_writes = run_to("stopped")
    assert later_writes == every_write - writes
    assert all(torch.equal(resumed[name], tensor) for name, tensor in expected.items())


def test_tables_differ_unless_a_seed_is_given(sampler, tmp_path):
    for name in "ab":
        train_bands(sampler, word_texts(), tmp_path / name, length=8, prompts=20)
    assert not torch.equal(load_file(tmp_path / "a")["band"], load_file(tmp_path / "b")["band"])


def test_the_stored_predictor_of_format_1(sampler, tmp_path):
    stored = ROOT / "tests" / "formats" / "predictor-1.safetensors"
    predictor = Predictor.load(stored, sampler.denoiser)
    canvas = torch.full((2, 16), MASK)
    sample = Sampler(sampler.denoiser, foresight=predictor).sample(
        canvas, Tilt(bands_key()), seed=0
    )
    assert sample.tokens.tolist() == json.loads(stored.with_suffix(".json").read_text())

    whole, path = stored.read_bytes(), tmp_path / "damaged"
    for content in (b"", whole[:-4], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(content)
        with pytest.raises(wmrs.Error, match="predictor is damaged"):
            Predictor.load(path, sampler.denoiser)
    with pytest.raises(wmrs.Error, match="not a predictor"):
        Predictor.load(stored.with_name("bands-1.bands.safetensors"), sampler.denoiser)


def call(capsys, *arguments, status=0):
    assert main([*map(str, arguments)]) == status, capsys.readouterr().err
    return capsys.readouterr()[status]


def test_from_a_text_file_to_a_verdict(model, tmp_path, capsys):
    text, table, predictor, key = (tmp_path / it for it in ("a.txt", "b.st", "p.st", "key.toml"))
    text.write_text("\r\n".join(word_texts()), encoding="utf-16")
    shared = ("--model", model, text, "--prompts", 20, "--length", 12)
    assert json.loads(call(capsys, "train", "bands", *shared, "-o", table))["training_commits"]
    call(
        capsys, "train", "foresight", *shared, "-o", predictor, "--task", "continue", "--epochs", 1
    )
    call(capsys, "keygen", "--tokenizer", model, "--bands", table, "-o", key)

    generate = ("generate", "-k", key, "--model", model, "--seed", 1, "--max-new-tokens", 60)
    reply, _ = run(*generate, "--foresight", predictor, "w1 w2")
    assert wmrs.Detector(wmrs.Key.load(key)).detect(reply).status == "watermarked"

    prompts = tmp_path / "prompts.txt"
    prompts.write_text("w1 <mask> w2\nw5\nw3 <mask> w4\n")
    rows = map(json.loads, call(capsys, *generate, "--prompts", prompts).splitlines())
    first, second, third = (row["text"].split() for row in rows)
    assert first[::2] == ["w1", "w2"] and third[::2] == ["w3", "w4"] and len(second) > 40

    other = save_masked_lm(tmp_path / "other", seed=1)
    for arguments, cause in [
        (("--model", other, "--foresight", predictor), "trained for another model"),
        (("--model", GPT2), "has no mask token"),
        (("--model", ROBERTA), "does not use the key's tokenizer"),
        (("--temperature", 0), "temperature must be above 0"),
        (("--num-beams", 2), "--num-beams does not apply to a diffusion model"),
        (("--max-new-tokens", 10**12), "past the model's limit"),
    ]:
        assert cause in call(capsys, *generate, *arguments, "w1", status=1)


def test_training_names_what_is_wrong_with_its_text(model, tmp_path, capsys):
    corpus = tmp_path / "corpus.jsonl"
    train = ("train", "bands", "--model", model, corpus, "-o", tmp_path / "table")
    corpus.write_text('{"text": "w1 w2 w3 w4 w5"}\n')
    assert "1 distinct passages" in call(capsys, *train, status=1)
    corpus.write_text('{"text": "w1"}\n\n{"text": broken\n')
    assert "corpus.jsonl, row 3" in call(capsys, *train, status=1)
    assert [it.name for it in tmp_path.iterdir()] == [corpus.name]


def test_roberta_fills_in_a_mark_that_survives_decoding():
    key = bands_key(tokenizer=ROBERTA)
    words = PARAGRAPH.split()
    masked = " ".join("<mask> <mask>" if at % 2 else word for at, word in enumerate(words))
    [text] = Generator(key, ROBERTA).replies([masked], seed=0, tokens_per_step=4)
    assert text.startswith("The") and "<" not in text and "harbour" in text
    assert wmrs.Detector(key).detect(text).p_value < 1e-3
    assert wmrs.Detector(key).detect(PARAGRAPH).p_value > 1e-3

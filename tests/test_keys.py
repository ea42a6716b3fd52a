import json
import pickle
import shutil

import pytest
import wmrs
from support import CHAT_MODEL, GPT2, PARAGRAPH, ROOT, SECRET, marked_text, native_key, peer_key
from wmrs import peers

PEER = {"scheme": "hf_lefthash", "secret": "987654321", "vocab_size": 1000, "device": "cpu"}


def test_a_saved_key_is_private_whole_and_movable(key, tmp_path):
    (tmp_path / "a").mkdir()
    key.save(tmp_path / "a" / "key.toml")
    folder = (tmp_path / "a").rename(tmp_path / "b")
    loaded = wmrs.Key.load(folder / "key.toml")
    assert (folder / "key.toml").stat().st_mode & 0o777 == 0o600
    assert loaded.to_dict(secret=True) == key.to_dict(secret=True) | {
        "tokenizer": "key.tokenizer.json"
    }
    assert wmrs.Detector(loaded).detect(marked_text(key)).status == "watermarked"


def test_a_key_of_format_1_opens():
    key = wmrs.Key.load(ROOT / "tests" / "formats" / "key-1.toml")
    verdict = wmrs.Detector(key).detect((ROOT / "tests" / "formats" / "marked-1.txt").read_bytes())
    assert (verdict.status, verdict.scored, verdict.score) == ("watermarked", 38, 38)


def test_saving_never_replaces_another_key(tmp_path):
    first, path = wmrs.Key.generate(), tmp_path / "key.toml"
    first.save(path)
    first.save(path)
    with pytest.raises(wmrs.Error, match="not replaced"):
        wmrs.Key.generate(GPT2).save(path)
    assert wmrs.Key.load(path).id == first.id
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_resaved_on_windows_open(key, key_file, tmp_path, encoding):
    for path in key_file.parent.iterdir():
        (tmp_path / path.name).write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    detector = wmrs.Detector(wmrs.Key.load(tmp_path / "key.toml"))
    assert detector.detect(PARAGRAPH) == wmrs.Detector(key).detect(PARAGRAPH)


def test_a_missing_or_wrong_tokenizer_stops_text_but_not_ids(key_file, tmp_path):
    shutil.copy(key_file, tmp_path)
    wmrs.Key.generate(CHAT_MODEL).save(tmp_path / "other.toml")
    for cause in ("is missing", "not the tokenizer that this key was made for"):
        detector = wmrs.Detector(wmrs.Key.load(tmp_path / "key.toml"))
        assert detector.detect(list(range(50))).scored == 48
        with pytest.raises(wmrs.Error, match=cause):
            detector.detect(PARAGRAPH)
        shutil.copy(tmp_path / "other.tokenizer.json", tmp_path / "key.tokenizer.json")


def test_a_handwritten_key_may_name_a_hub_tokenizer(key, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(f'scheme = "greenlist"\nsecret = "{SECRET}"\ntokenizer = "{GPT2}"')
    loaded = wmrs.Key.load(path)
    assert loaded.id == "mine"
    assert wmrs.Detector(loaded).detect(PARAGRAPH) == wmrs.Detector(key).detect(PARAGRAPH)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gama": 0.5}, "unknown field `gama`"),
        ({"prf": "minhash"}, "unknown field `prf`"),
        ({"gpu_threads": 256}, "unknown field `gpu_threads`"),
        ({"device": None}, "`device` is missing"),
        ({"device": "tpu"}, "`device` must be"),
        ({"device": "cuda"}, "`gpu_threads` is missing"),
        ({"device": "cuda", "gpu_threads": 108}, "multiple of 256"),
        ({"vocab_size": None}, "`vocab_size` is missing"),
        ({"vocab_size": 10**9}, "`vocab_size` must be"),
        ({"secret": None}, "`secret` is missing"),
        ({"secret": "987654321x"}, "`secret` must be"),
        ({"secret": 987654321**3}, "`secret` must be"),
        ({"scheme": "kgw_simple", "secret": 2**60}, "fits 64 bits"),
        ({"scheme": "greenlist"}, "64 hexadecimal digits"),
        ({"scheme": "lefthash"}, "one of greenlist, bands"),
        ({"gamma": 1}, "`gamma` must be"),
        ({"gamma": 1e-6}, "`gamma` must be"),
        ({"gamma": "987654321"}, "`gamma` must be"),
        ({"gamma": float("nan")}, "finite numbers"),
        ({"context_width": 0}, "`context_width` must be"),
        ({"special_ids": [2**31]}, "`special_ids`"),
        ({"normalizer": "nfc"}, "`normalizer` must be"),
        ({"format": 2}, "newer wmrs"),
        ({"tokenizer": GPT2}, "belongs to another model"),
        ({"tokenizer": "./nowhere"}, "no tokenizer.json"),
        ({"tokenizer": ROOT / "pyproject.toml"}, "not a usable tokenizer.json"),
    ],
)
def test_a_bad_field_is_named_and_no_secret_is(change, cause):
    with pytest.raises(wmrs.Error, match=cause) as error:
        wmrs.Key.from_dict(PEER | change)
    assert "987654321" not in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        f"secret = {SECRET}",
        f'secret = "{SECRET}',
        SECRET,
        f"{SECRET} = 1",
        "",
        "\0\xff",
        "a=[" * 9999,
    ],
    ids=lambda content: ascii(content[:12]),
)
def test_a_broken_file_is_named_and_no_secret_is(tmp_path, content):
    (tmp_path / "key.toml").write_text(content, "latin-1")
    with pytest.raises(wmrs.Error, match=r"key\.toml") as error:
        wmrs.Key.load(tmp_path / "key.toml")
    assert SECRET[:8] not in str(error.value)


def test_the_secret_is_only_shown_when_asked_for(key):
    shown = repr((key, wmrs.Detector(key), key.to_dict(), vars(key)))
    assert SECRET[:8] not in shown
    assert not hasattr(key, "secret")
    assert key.to_dict(secret=True)["secret"] == SECRET


def test_fresh_keys_differ():
    first, second = (wmrs.Key.generate().to_dict(secret=True) for _ in range(2))
    assert first["secret"] != second["secret"]
    assert first["id"] != second["id"]


def test_a_pickled_key_carries_its_tokenizer(key):
    assert wmrs.Detector(pickle.loads(pickle.dumps(key))).tokenize(" a") == [257]


def test_each_peer_takes_its_vocabulary_size_from_its_own_place():
    t5 = "google-t5/t5-small"
    assert wmrs.Key.generate(t5, scheme="kgw_extended", device="cpu").vocab_size == 32100
    key = wmrs.Key.generate(t5, scheme="hf_lefthash", device="cpu")
    assert (key.vocab_size, key.bos_id) == (32128, 0)


def test_a_composite_config_gives_its_text_models_size(tmp_path):
    config = {"text_config": {"vocab_size": 262208, "bos_token_id": 2}, "vision_config": {}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert peers.model_fields(tmp_path) == {"vocab_size": 262208, "bos_id": 2}


def test_gpu_names():
    assert peers.gpu_threads("A100") == peers.gpu_threads("108x2048") == 221184
    assert peers.gpu_threads("NVIDIA GeForce RTX 4090") == 196608
    for name in ("NVIDIA A100-SXM4-40GB", "NVIDIA A100 80GB PCIe"):
        assert peers.gpu_threads(name) == 221184
    with pytest.raises(wmrs.Error, match="H100 PCIe, H100 SXM"):
        peers.gpu_threads("H100")


def test_defaults_are_written_into_the_key():
    assert {
        "gamma": 0.25,
        "delta": 4.0,
        "context_width": 2,
    }.items() <= native_key().to_dict().items()
    assert {"gamma": 0.5, "delta": 2.0}.items() <= peer_key("kgw_simple").to_dict().items()

import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import torch
import wmrs
from support import PARAGRAPH, marked_ids, marked_text, native_key, peer_key, plain_text

IDS = np.random.default_rng(0).integers(0, 1000, (300, 200))


def slow_job():
    """A detector and ids that it needs about a minute for."""
    key = peer_key("hf_selfhash", vocab_size=2**20, context_width=4)
    return wmrs.Detector(key), np.random.default_rng(0).integers(0, 2**20, (2, 10**6))


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        list,
        iter,
        np.asfortranarray,
        torch.tensor,
        lambda ids: ids.astype(np.int32),
        lambda ids: ids.astype(np.uint16),
        lambda ids: {"input_ids": ids},
        lambda ids: pa.array(ids.tolist()),
        lambda ids: pa.array([[7], *ids.tolist()], pa.large_list(pa.int32()))[1:],
        lambda ids: pa.FixedSizeListArray.from_arrays(ids.ravel(), 200),
        lambda ids: pa.chunked_array([ids[:9].tolist(), ids[9:].tolist()]),
    ],
)
def test_every_form_of_id_batch_equals_single_calls(form):
    detector = wmrs.Detector(peer_key(), threads=3)
    assert list(detector.detect_batch(form(IDS))) == [detector.detect(row) for row in IDS]


@pytest.mark.parametrize(
    "kind", [None, pa.string(), pa.large_string(), pa.string_view(), pa.binary()]
)
def test_every_form_of_text_batch_equals_single_calls(key, kind):
    texts = [marked_text(key), PARAGRAPH, "", "水印"]
    detector = wmrs.Detector(key)
    results = detector.detect_batch(texts if kind is None else pa.array(["x", *texts], kind)[1:])
    assert [results[i] for i in range(4)] == [detector.detect(text) for text in texts]
    assert results.status.tolist() == ["watermarked", "not_detected", "too_short", "too_short"]
    assert results.p_value.dtype == np.float64


def test_empty_input_is_too_short(key):
    detector, nothing = wmrs.Detector(key), wmrs.Verdict("too_short", 1.0, 0.0, 0.0, 0, 0)
    for empty in ("", b"", [], [50256], np.array([], np.int64), " "):
        assert detector.detect(empty) == detector.explain(empty).verdict == nothing
    assert list(detector.detect_batch(pa.array([None, ""]))) == [nothing] * 2
    assert list(detector.detect_batch(np.zeros((2, 0), np.int64))) == [nothing] * 2
    for empty in ([], pa.chunked_array([], pa.string()), pa.array([], pa.string())):
        assert len(detector.detect_batch(empty)) == 0


@pytest.mark.parametrize("scheme", ["hf_lefthash", "hf_selfhash"])
def test_padding_changes_nothing(scheme):
    ids, pad = IDS[0, :60].tolist(), [1003] * 60
    detector = wmrs.Detector(peer_key(scheme, context_width=3, special_ids=[1003]))
    assert list(detector.detect_batch([pad + ids, ids + pad])) == [detector.detect(ids)] * 2

    batch = {"input_ids": [[7] * 60 + ids], "attention_mask": [[0] * 60 + [1] * 60]}
    assert detector.detect_batch(batch)[0] == detector.detect(ids)


def test_a_prompt_is_context_and_is_never_scored():
    key = native_key(vocab_size=1000)
    ids, detector = marked_ids(key, 60), wmrs.Detector(key)
    assert detector.detect(ids[40:]).scored == 18
    explanation = detector.explain(ids[40:], prompt=ids[:40])
    assert (explanation.verdict.scored, explanation.verdict.score) == (20, 20)
    assert [token.id for token in explanation.tokens] == ids[40:]
    assert detector.detect([], prompt=ids).scored == detector.detect([], prompt=[1]).scored == 0


def test_explain_adds_up_to_the_verdict(key):
    text = f"{plain_text()} of the end of the end<|endoftext|> and more words"
    explanation = wmrs.Detector(key).explain(text)
    assert "".join(token.text for token in explanation.tokens) == text
    counted = [token.score for token in explanation.tokens if token.counted]
    assert (len(counted), sum(counted)) == (explanation.verdict.scored, explanation.verdict.score)
    roles = [token.role for token in explanation.tokens]
    assert roles[:3] == ["context", "context", "counted"]
    assert roles[-5:] == ["repeat", "special", "special", "special", "counted"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([1, 2, 50257], "id 50257 at position 2 is outside"),
        ([1, -100], "id -100"),
        ([2**32 + 5], "outside"),
        ([2**70], "integer token ids"),
        ([1.5, 2.0], "integer token ids"),
        ([[1, 2]], "flat"),
        (None, "must be text"),
        (7, "must be text"),
        (b"\x89PNG\r\n\x1a\n", "not valid UTF-8"),
        ("no mark".encode("utf-16-le"), "byte-order mark"),
        ("caf\udce9", "surrogate"),
    ],
)
def test_bad_input_names_its_cause(key, bad, cause):
    detector = wmrs.Detector(key)
    for call in (detector.detect, detector.explain, lambda bad: detector.detect_batch(["ok", bad])):
        with pytest.raises(wmrs.Error, match=cause):
            call(bad)


@pytest.mark.parametrize(
    "bad",
    [
        "text",
        7,
        {"text": ["a"]},
        {"input_ids": [1, 2]},
        np.array(5),
        [1, 2],
        IDS[0],
        IDS / 2,
        pa.array([1]),
        pa.table({"a": ["b"]}),
    ],
)
def test_what_is_not_a_batch_is_refused(key, bad):
    with pytest.raises(wmrs.Error):
        wmrs.Detector(key).detect_batch(bad)


@pytest.mark.parametrize(
    "options",
    [{"fpr": 0}, {"fpr": 5}, {"fpr": "x"}, {"count": "some"}, {"threads": 0}, {"cache_bytes": -1}],
)
def test_bad_options_are_refused(key, options):
    with pytest.raises(wmrs.Error, match=next(iter(options))):
        wmrs.Detector(key, **options)


def test_text_needs_a_tokenizer():
    with pytest.raises(wmrs.Error, match="no tokenizer"):
        wmrs.Detector(native_key()).detect("some text")


def test_a_document_past_the_limit_is_refused(key):
    with pytest.raises(wmrs.Error, match="limit of 128 MiB"):
        wmrs.Detector(key).detect("a" * (2**27 + 1))


def test_a_pickled_detector_keeps_its_options(key):
    detector = wmrs.Detector(key, fpr=0.999, count="all")
    assert pickle.loads(pickle.dumps(detector)).detect(PARAGRAPH * 2) == detector.detect(
        PARAGRAPH * 2
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_detector_survives_a_fork_in_mid_use():
    detector = wmrs.Detector(peer_key(), threads=2, cache_bytes=20_000)
    expected = list(detector.detect_batch(IDS))

    def child():
        sys.exit(list(detector.detect_batch(IDS)) != expected)

    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(detector.detect_batch, IDS) for _ in range(4)]
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        process.kill()
    assert process.exitcode == 0
    assert all(list(other.result()) == expected for other in others)


def test_the_thread_that_imported_it_may_end():
    """Allocators that keep their first thread's state have crashed on this."""
    program = """if True:
        import threading
        def work():
            import pyarrow, wmrs
            ids = pyarrow.array([[*range(500)]] * 300)
            print(wmrs.Detector(wmrs.Key.generate()).detect_batch(ids).scored.min())
        for _ in range(3):
            (thread := threading.Thread(target=work)).start()
            thread.join()
    """
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"498"] * 3


def test_other_threads_run_and_ctrl_c_stops_a_long_call():
    detector, ids = slow_job()
    # The timer can only fire if the call has released the GIL.
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        detector.detect_batch(ids)
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - started < 15
    assert detector.detect(list(range(1, 30))).scored > 0


def test_the_cache_stays_within_its_bound():
    script = """
import resource, numpy as np, wmrs
key = wmrs.Key.generate(scheme="hf_lefthash", vocab_size=151936, device="cpu")
ids = np.random.default_rng(0).integers(0, 20_000, (200, 500))
def resident(): return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
before = resident()
detector = wmrs.Detector(key, cache_bytes=64 << 20)
detector.detect_batch(ids)
print((resident() - before) >> 20)
"""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    assert 40 < int(subprocess.check_output([sys.executable, "-c", script])) < 80


def test_the_stub_matches_the_native_module():
    command = [sys.executable, "-m", "mypy.stubtest", "wmrs._core"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

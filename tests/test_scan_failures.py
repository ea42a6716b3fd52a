"""Nothing is lost, and no failure passes for success."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wmrs
from corpora import as_jsonl, as_wet, column, many_records, read, records, write
from support import GPT2, PARAGRAPH, ROOT, native_key, run
from wmrs.scan import _run, _sink, _splits, _state, merge, scan


def test_bad_records_become_error_rows(key_file, tmp_path):
    lines = {
        b'{"id": "a", "text": "cut': "not valid JSON",
        b"A title": "not a JSON object",
        b'{"id": "b", "body": "x"}': "--text-field",
        b'{"text": null}': "is null",
        b'{"text": 5}': "neither text nor",
        b'{"text": [1, "x"]}': "whole numbers",
        b'{"text": [1, 99999]}': "outside the key's vocabulary",
        b'{"text": "caf\xe9"}': "not valid UTF-8",
        b'{"text": "half \\ud83d", "deep": ' + b"[" * 100_000 + b"]" * 100_000 + b"}": None,
    }
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines) + b"\n" + as_jsonl(records()))
    command = ["scan", "-k", key_file, tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl"]
    for _ in range(2):
        assert "INCOMPLETE: 8 records" in run(*command, status=3)[1]
    rows = read(tmp_path / "out.jsonl")
    assert column(rows, "row") == list(range(1, 16))
    for row, cause in zip(rows[:8], lines.values(), strict=False):
        assert (row["status"], row["p_value"]) == ("error", None)
        assert cause in row["error"]
    assert (rows[2]["id"], rows[8]["status"], rows[9]["status"]) == (
        "b",
        "too_short",
        "watermarked",
    )


def test_a_stray_quote_costs_one_csv_row(scan_rows, tmp_path):
    (tmp_path / "in.csv").write_text(
        'id,text\n1,"open\n2,fine\n3,"a, b"\n4,a, b\n5,"open\n6,fine\n'
    )
    rows = scan_rows(tmp_path / "in.csv")
    assert [row["row"] for row in rows if row["status"] == "error"] == [2, 5, 6]
    assert [row["id"] for row in rows if row["status"] != "error"] == ["2", "3", "6"]


def test_a_wrong_length_costs_one_wet_record(scan_rows, tmp_path):
    content = as_wet(records()).replace(b"Length: 10\r", b"Length: 99999\r")
    (tmp_path / "in.wet").write_bytes(content)
    assert column(scan_rows(tmp_path / "in.wet"), "id") == [
        "doc0",
        "doc1",
        "doc2",
        None,
        "doc4",
        "doc5",
    ]


@pytest.mark.parametrize("name", ["jsonl.gz", "jsonl.zst", "wet.gz", "csv.gz", "parquet", "arrows"])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_cut_archive_is_reported_and_stops_nothing_else(scan_rows, tmp_path, name, threads):
    cut = write(tmp_path / f"a.{name}", many_records())
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    *rescued, damage, after = scan_rows(
        [cut, write(tmp_path / "b.jsonl", records()[:1])], threads=threads
    )
    assert column(rescued, "id") == column(many_records(), "id")[: len(rescued)]
    assert len(rescued) > 1000 or name == "parquet"
    assert (damage["file"], damage["status"], after["status"]) == (str(cut), "error", "watermarked")
    assert (scan_rows.summary.damaged_files, scan_rows.summary.errors) == (1, 1)


def test_a_wrong_checksum_is_reported(scan_rows, tmp_path):
    data = gzip.compress(as_jsonl(records()))
    (tmp_path / "in.jsonl.gz").write_bytes(data[:-8] + bytes(4) + data[-4:])
    assert "checksum" in scan_rows(tmp_path / "in.jsonl.gz")[-1]["error"]


@pytest.mark.parametrize("name", ["csv", "parquet", "arrow"])
def test_a_missing_column_is_named(scan_rows, tmp_path, name):
    [row] = scan_rows(write(tmp_path / f"in.{name}", records()), text_field="body")
    assert "`body`" in row["error"]


def test_huge_records_and_bombs_are_refused(scan_rows, tmp_path):
    def frame(data):
        return bytes(pa.compress(data, "zstd"))

    good, filler = frame(b"\n" + as_jsonl(records()[:1])), frame(b"a" * (1 << 24))
    (tmp_path / "a.jsonl.zst").write_bytes(good + filler * 9 + good)
    (tmp_path / "b.jsonl.zst").write_bytes(filler * 10_000)
    (tmp_path / "c.txt.zst").write_bytes(filler * 10_000)
    huge = pa.table({"text": ["a" * (1 << 26)] * 9})
    pq.write_table(huge, tmp_path / "d.parquet", compression="zstd", use_dictionary=False)
    rows = scan_rows(tmp_path)
    assert column(rows[:3], "status") == ["watermarked", "error", "watermarked"]
    causes = ["128 MiB", "bomb", "128 MiB", "bomb"]
    assert all(cause in row["error"] for cause, row in zip(causes, rows[3:], strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and a file size limit")
def test_a_full_disk_is_an_error_and_the_scan_resumes(key, key_file, scan_rows, tmp_path):
    import resource

    path = write(tmp_path / "in.jsonl", many_records())
    assert "No space left" in run("scan", "-k", key_file, path, "-o", "/dev/full", status=1)[1]
    command = ["scan", "-k", key_file, path, "-o", tmp_path / "out.jsonl"]
    limit = resource.RLIMIT_FSIZE, (400_000, 400_000)
    _, err = run(*command, status=1, preexec_fn=lambda: resource.setrlimit(*limit))
    assert "cannot write" in err
    run(*command)
    assert read(tmp_path / "out.jsonl") == scan_rows(path)


class Stop(BaseException):
    pass


def stop_after(monkeypatch, checkpoints):
    """Stops a scan just before a checkpoint, when it has written the most that is not committed."""
    checkpoint, calls = _sink.Sink.checkpoint, iter(range(checkpoints))

    def limited(sink):
        if next(calls, None) is None:
            raise Stop
        checkpoint(sink)

    monkeypatch.setattr(_run, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(_sink.Sink, "checkpoint", limited)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "/." not in str(path))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("jsonl", "o.jsonl"),
        ("jsonl.gz", "o.csv"),
        ("csv", "o.parquet"),
        ("wet", "o"),
        ("parquet", "o.jsonl"),
        ("arrow", "o.csv"),
    ],
)
def test_a_scan_stopped_at_every_step_equals_an_unbroken_one(
    key, tmp_path, monkeypatch, source, output
):
    monkeypatch.setattr(_splits, "SPLIT_BYTES", 2_500_000)
    corpus = [records(), many_records(6000), records()]
    inputs = [write(tmp_path / "in" / f"{n}.{source}", rows) for n, rows in enumerate(corpus)]

    def scan_to(folder):
        copies = {"keep": folder / "keep", "drop": folder / f"drop.{source}"}
        return scan(key, inputs, folder / output, pool=True, spans=True, **copies)

    unbroken, stops = scan_to(tmp_path / "a"), 0
    while True:
        with monkeypatch.context() as patch:
            stop_after(patch, 4 if source in ("parquet", "arrow") else 2)
            try:
                resumed = scan_to(tmp_path / "b")
                break
            except Stop:
                stops += 1
                assert stops < 30
    assert stops >= 3
    assert resumed == unbroken
    assert contents(tmp_path / "b") == contents(tmp_path / "a")


def test_kill_9_at_any_moment(key, key_file, scan_rows, tmp_path):
    path, output = write(tmp_path / "in.jsonl", many_records(60_000)), tmp_path / "out.jsonl"
    script = (
        "import sys, wmrs.cli, wmrs.scan._run as r; r.CHECKPOINT_SECONDS = 0.05; wmrs.cli.main()"
    )
    command = [sys.executable, "-c", script, "scan", "-k", key_file, path, "-o", output]
    for size in (1, 2_000_000, 5_000_000):
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while process.poll() is None and not (output.exists() and output.stat().st_size >= size):
            time.sleep(0.002)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert json.loads((tmp_path / ".out.jsonl.scan" / "state.json").read_text())["position"][1] > 0
    run(*command[3:])
    assert read(output) == scan_rows(path)


def test_ctrl_c_stops_a_scan_that_waits_for_input(key_file, tmp_path):
    command = [
        sys.executable,
        "-m",
        "wmrs",
        "scan",
        "-k",
        key_file,
        "-",
        "-o",
        tmp_path / "o.jsonl",
    ]
    reset = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=reset) as process:
        process.stdin.write(as_jsonl(many_records()))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


@pytest.fixture
def stopped(key, tmp_path, monkeypatch):
    path, output = write(tmp_path / "in.jsonl", many_records()), tmp_path / "out.jsonl"
    with monkeypatch.context() as patch, pytest.raises(Stop):
        stop_after(patch, 2)
        scan(key, path, output)
    return path, output


def test_it_refuses_to_resume_something_else(key, stopped):
    path, output = stopped
    before = output.read_bytes()
    other = native_key(tokenizer=GPT2, secret="ab" * 32, id=key.id)
    for keys, options, cause in [
        (other, {}, "the key"),
        (key, {"fpr": 0.01}, "the key"),
        (key, {"spans": True}, "spans"),
    ]:
        with pytest.raises(wmrs.Error, match=f"differs in {cause}"):
            scan(keys, path, output, **options)
    path.write_bytes(path.read_bytes().replace(b"doc", b"DOC"))
    with pytest.raises(wmrs.Error, match="differs in the input"):
        scan(key, path, output)
    assert output.read_bytes() == before
    assert scan(key, path, output, overwrite=True).documents == len(read(output)) == 3000


def test_it_notices_an_output_that_was_cut_or_deleted(key, stopped):
    path, output = stopped
    os.truncate(output, 1000)
    with pytest.raises(wmrs.Error, match="has lost data"):
        scan(key, path, output)
    for _ in range(2):
        output.unlink()
        assert scan(key, path, output).documents == len(read(output)) == 3000


def test_two_scans_cannot_share_an_output(key_file, stopped):
    path, output = stopped
    with _state.held(output.with_name(".out.jsonl.scan")):
        _, err = run("scan", "-k", key_file, path, "-o", output, "--overwrite", status=1)
    assert "another scan" in err


def test_it_never_overwrites_its_input_or_a_strangers_file(key, tmp_path):
    path = write(tmp_path / "in" / "a.jsonl", records())
    (tmp_path / "link.jsonl").symlink_to(path)
    os.link(path, tmp_path / "hard.jsonl")
    targets = [{"output": it} for it in (path, tmp_path / "link.jsonl", tmp_path / "hard.jsonl")]
    for options in [*targets, {"keep": path.parent}, {"drop": path}]:
        with pytest.raises(wmrs.Error, match="one of the inputs"):
            scan(key, path.parent, overwrite=True, **options)
    assert read(path) == records()

    (tmp_path / "mine.jsonl").write_text("precious")
    with pytest.raises(wmrs.Error, match="--overwrite"):
        scan(key, path, tmp_path / "mine.jsonl")
    assert (tmp_path / "mine.jsonl").read_text() == "precious"


def test_an_output_in_the_input_folder_is_not_scanned(key, tmp_path):
    write(tmp_path / "a.jsonl", records())
    for _ in range(2):
        assert scan(key, tmp_path, tmp_path / "out.jsonl", keep=tmp_path / "keep").documents == 6


@pytest.mark.parametrize(
    "names", [["a.jsonl"], ["a.parquet", "b.csv"], [f"{n}.wet" for n in range(5)]]
)
def test_shards_add_up_to_the_whole(key, scan_rows, tmp_path, names):
    inputs = [write(tmp_path / "in" / name, many_records(500)) for name in names]
    whole = scan_rows(inputs, pool=True)
    for index in (1, 2, 3):
        if index > 1:
            with pytest.raises(wmrs.Error, match="every shard"):
                merge([tmp_path / "out"])
        options = {"pool": True, "shard": (index, 3), "drop": tmp_path / "drop"}
        assert scan(key, inputs, tmp_path / "out", **options).documents > 0
    assert sorted(read(tmp_path / "out"), key=lambda row: (row["file"], row["row"])) == whole
    assert scan(key, tmp_path / "drop").documents == 5 * len(names)
    merged = merge([tmp_path / "out"])
    for name in ("documents", "flagged", "distinct", "distinct_flagged", "pooled"):
        assert getattr(merged, name) == getattr(scan_rows.summary, name)
    assert merged.distinct == 500


def test_results_of_format_1_open():
    folder = ROOT / "tests" / "formats" / "scan-1"
    summary = merge([folder])
    assert (summary.documents, summary.distinct_flagged, summary.pooled["score"]) == (2, 1, 38)
    assert column(read(folder), "format") == [1, 1]


@pytest.fixture(scope="module")
def store():
    """A local S3 server with one bucket, and the environment that points at it."""
    from moto.server import ThreadedMotoServer
    from pyarrow import fs

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "ACCESS_KEY_ID": "a",
            "SECRET_ACCESS_KEY": "b",
            "EC2_METADATA_DISABLED": "true",
        }.items():
            patch.setenv(f"AWS_{name}", value)
        s3 = fs.S3FileSystem(
            endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
        )
        s3.create_dir("corpus")
        yield s3, f"?endpoint_override={endpoint}&region=us-east-1"
    server.stop()


def upload(s3, path, name):
    with s3.open_output_stream(f"corpus/{name}", compression=None) as stream:
        stream.write(path.read_bytes())


def test_an_object_store(store, scan_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(_splits, "SPLIT_BYTES", 2_000_000)
    s3, options = store
    for name, rows in [
        ("a.jsonl", many_records()),
        ("b.parquet", many_records()),
        ("c.wet.gz", records()),
    ]:
        upload(s3, write(tmp_path / "in" / name, rows), f"in/{name}")
    local = scan_rows(tmp_path / "in")
    remote = scan_rows(f"s3://me:hunter2@corpus/in{options}")
    assert remote == [row | {"file": f"s3://corpus/in/{Path(row['file']).name}"} for row in local]
    assert len(scan_rows(f"s3://corpus/in/*.gz{options}")) == 6
    with pytest.raises(wmrs.Error, match="no such object") as error:
        scan_rows(f"s3://me:hunter2@corpus/absent.jsonl{options}")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("name", ["jsonl", "jsonl.gz", "parquet"])
@pytest.mark.parametrize("how", ["hangs up", "answers short"])
def test_a_cut_connection_stops_the_scan_and_it_resumes(
    key, store, tmp_path, monkeypatch, name, how
):
    from werkzeug.wrappers import Response

    s3, options = store
    upload(s3, write(tmp_path / f"in.{name}", many_records()), f"cut.{name}")
    respond = Response.get_wsgi_response

    def cut(response, environ):
        body, status, headers = respond(response, environ)
        body = b"".join(body)
        if len(body) > 100_000 and how == "answers short":
            headers = [it for it in headers if it[0].lower() != "content-length"]
        return [body[:100_000]], status, headers

    with monkeypatch.context() as patch, pytest.raises(wmrs.Error, match=r"s3://corpus/cut"):
        patch.setattr(Response, "get_wsgi_response", cut)
        scan(key, f"s3://corpus/cut.{name}{options}", tmp_path / "out.jsonl")
    summary = scan(key, f"s3://corpus/cut.{name}{options}", tmp_path / "out.jsonl")
    assert (summary.errors, len(read(tmp_path / "out.jsonl"))) == (0, 3000)


def test_terminal_codes_in_a_file_name_stay_text(key_file, tmp_path):
    (tmp_path / "\x1b[2J.jsonl").write_text(PARAGRAPH)
    out, _ = run("scan", "-k", key_file, tmp_path, status=3)
    assert "\x1b" not in out


def test_an_earlier_output_that_is_named_as_an_input_is_never_overwritten(key, tmp_path):
    first, second, clean = (tmp_path / f"{name}.jsonl" for name in ("a", "b", "clean"))
    scan(key, write(first, records()), keep=clean)
    assert scan(key, [first, clean], keep=clean).documents == 6
    with pytest.raises(wmrs.Error, match="one of the inputs"):
        scan(key, [clean, write(second, records())], keep=clean, overwrite=True)
    assert len(read(clean)) == 4


def test_a_report_replaces_only_a_report(key, key_file, tmp_path):
    path, output = write(tmp_path / "in.jsonl", records()), tmp_path / "out.jsonl"
    for report in (key_file, path, output, tmp_path, "-"):
        with pytest.raises(wmrs.Error, match="report"):
            scan(key, path, output, report=report)
    assert not output.exists()
    assert (
        "never overwritten" in run("calibrate", "-k", key_file, path, "--plot", path, status=1)[1]
    )
    for _ in range(2):
        scan(key, path, output, report=tmp_path / "new" / "report.html")


def test_a_file_put_in_the_place_of_an_unfinished_output_is_kept(key, tmp_path, monkeypatch):
    path, output = write(tmp_path / "in.jsonl", records()), tmp_path / "out.jsonl"
    with monkeypatch.context() as patch, pytest.raises(Stop):
        stop_after(patch, 1)
        scan(key, path, output)
    output.write_text("mine")
    with pytest.raises(wmrs.Error, match="was replaced"):
        scan(key, path, output)
    assert output.read_text() == "mine"


def test_overwriting_removes_its_own_stale_files_and_no_others(key, tmp_path):
    inputs = [write(tmp_path / "in" / f"{name}.jsonl", records()) for name in "ab"]
    scan(key, inputs, tmp_path / "out", keep=tmp_path / "keep")
    (tmp_path / "out" / "part-list.docx").write_text("mine")
    scan(key, inputs[0], tmp_path / "out", keep=tmp_path / "keep", overwrite=True)
    assert (tmp_path / "out" / "part-list.docx").exists()
    assert [path.name for path in (tmp_path / "keep").iterdir()] == ["a.jsonl"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_overwriting_opens_no_private_output_to_others(key, tmp_path, suffix):
    source = write(tmp_path / f"in.{suffix}", records())
    names = {"output": f"rows.{suffix}", "keep": f"keep.{suffix}", "report": "report.html"}
    outputs = {option: tmp_path / name for option, name in names.items()}
    scan(key, source, **outputs)
    for path in outputs.values():
        path.chmod(0o600)
    scan(key, source, overwrite=True, **outputs)
    assert [path.stat().st_mode & 0o777 for path in outputs.values()] == [0o600] * 3


def test_every_output_is_locked(key_file, tmp_path):
    path = write(tmp_path / "in.parquet", records())
    with _state.held(tmp_path / ".keep.parquet.scan"):
        options = ["-o", tmp_path / "out.jsonl", "--keep", tmp_path / "keep.parquet"]
        assert "another scan" in run("scan", "-k", key_file, path, *options, status=1)[1]


@pytest.mark.parametrize(
    ("given", "output"), [("", "out"), ("*.jsonl", "o.jsonl"), ("**/*.jsonl", "out")]
)
def test_shards_cannot_write_among_their_inputs(key, tmp_path, given, output):
    write(tmp_path / "a.jsonl", records())
    with pytest.raises(wmrs.Error, match="outside the input"):
        scan(key, tmp_path / given, tmp_path / output, shard=(0, 2))


@pytest.mark.parametrize("name", ["in.jsonl.gz", "in.arrows"])
def test_shards_of_a_damaged_file_all_say_so_and_count_it_once(key, tmp_path, name):
    path = write(tmp_path / name, records())
    path.write_bytes(path.read_bytes()[:-30])
    assert not any(scan(key, path, tmp_path / "out", shard=(i, 3)).is_complete for i in range(3))
    whole, merged = scan(key, path), merge([tmp_path / "out"])
    assert (merged.documents, merged.errors, merged.damaged_files) == (whole.documents, 1, 1)

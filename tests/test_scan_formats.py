"""What a scan reads and writes."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wmrs
from corpora import STATUSES, as_csv, as_jsonl, as_wet, column, many_records, read, records, write
from support import PARAGRAPH, run
from wmrs.scan import _rows, _splits, scan

NAMES = [
    "jsonl",
    "jsonl.gz",
    "jsonl.zst",
    "csv",
    "csv.gz",
    "tsv",
    "wet",
    "wet.gz",
    "parquet",
    "arrow",
    "arrows",
]


def verdicts(rows):
    return [
        wmrs.Verdict(*(row[name] for name in wmrs.Verdict.__dataclass_fields__)) for row in rows
    ]


@pytest.fixture(scope="module")
def expected(key):
    return list(wmrs.Detector(key).detect_batch(column(records(), "text")))


@pytest.mark.parametrize("name", NAMES)
def test_every_format_gives_the_detectors_verdicts(scan_rows, expected, tmp_path, name):
    path = write(tmp_path / f"in.{name}", records())
    rows = scan_rows(path)
    assert verdicts(rows) == expected
    assert column(rows, "status") == STATUSES
    assert column(rows, "id") == column(records(), "id")
    assert set(column(rows, "file")) == {str(path)}
    first = 2 if name[:3] in ("csv", "tsv", "wet") else 1
    assert column(rows, "row") == list(range(first, first + 6))


@pytest.mark.parametrize("name", ["jsonl", "jsonl.zst", "csv", "wet", "parquet", "arrows"])
def test_a_large_file_keeps_its_order_and_rows(key, scan_rows, tmp_path, monkeypatch, name):
    monkeypatch.setattr(_splits, "SPLIT_BYTES", 700_000)
    path = write(tmp_path / f"in.{name}", many_records())
    rows = scan_rows(path, threads=3)
    assert column(rows, "id") == column(many_records(), "id")
    assert column(rows, "row") == list(range(rows[0]["row"], rows[0]["row"] + len(rows)))
    assert verdicts(rows) == list(wmrs.Detector(key).detect_batch(column(many_records(), "text")))
    assert rows == scan_rows(path, threads=1)


def resaved(data, encoding):
    return data.decode().encode(encoding)


SAVED = {
    "bom.jsonl": lambda rows: resaved(as_jsonl(rows), "utf-8-sig"),
    "utf16.jsonl": lambda rows: resaved(as_jsonl(rows).replace(b"\n", b"\r\n"), "utf-16"),
    "utf16.jsonl.gz": lambda rows: gzip.compress(resaved(as_jsonl(rows), "utf-16")),
    "joined.jsonl": lambda rows: b"".join(resaved(as_jsonl([row]), "utf-8-sig") for row in rows),
    "gaps.jsonl": lambda rows: b"\n \r\n" + as_jsonl(rows).replace(b"\n", b"\n\n").rstrip(),
    "CASE.JSONL": lambda rows: as_jsonl([{"ID": row["id"], "Text": row["text"]} for row in rows]),
    "members.jsonl.gz": lambda rows: b"".join(gzip.compress(as_jsonl([row])) for row in rows),
    "unpacked.jsonl.gz": as_jsonl,
    "bom.csv": lambda rows: resaved(as_csv(rows), "utf-8-sig"),
    "utf16.csv": lambda rows: resaved(as_csv(rows, "\t"), "utf-16"),
    "semicolons.csv": lambda rows: b"sep=;\r\n" + as_csv(rows, ";"),
    "title.csv": lambda rows: b'Our "essays", 2026\r\n,\r\n\r\n' + as_csv(rows) + b",\r\n\r\n",
    "mac.csv": lambda rows: as_csv(rows).replace(b"\r\n", b"\r"),
    "header.csv": lambda rows: as_csv(rows).replace(b"id,text", b'"ID", Text ', 1),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(scan_rows, expected, tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name](records()))
    rows = scan_rows(tmp_path / name)
    assert (verdicts(rows), column(rows, "id")) == (expected, column(records(), "id"))


def test_tsv_without_quoting_keeps_its_quotes(key, scan_rows, tmp_path):
    texts = [f'"Look," {PARAGRAPH}', f'"Unclosed {PARAGRAPH}', f'{PARAGRAPH} "so" on']
    (tmp_path / "in.tsv").write_text("id\ttext\n" + "".join(f"1\t{text}\n" for text in texts))
    assert verdicts(scan_rows(tmp_path / "in.tsv")) == list(wmrs.Detector(key).detect_batch(texts))


def test_folders_and_globs(scan_rows, expected, tmp_path):
    folder = tmp_path / "corpus"
    for number, record in enumerate(records()):
        path = folder / str(number // 2) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(record["text"], ["utf-8", "utf-16"][number % 2], newline="\r\n")
    (folder / ".hidden.txt").write_text("no")
    (folder / "photo.png").write_bytes(b"\x89PNG")
    (folder / "loop").symlink_to(folder)
    rows = scan_rows([folder, folder / "0" / "0.txt"])
    assert verdicts(rows) == expected
    assert column(rows, "id") == column(rows, "file")
    assert scan_rows.summary.skipped_files == 1
    assert verdicts(scan_rows(f"{folder}/[12]/*.txt")) == expected[2:]
    for given, cause in [(folder / "photo.png", "--format"), (folder / "x*", "no such file")]:
        with pytest.raises(wmrs.Error, match=cause):
            scan_rows(given)


def test_stdin_to_stdout(key_file, expected):
    out, err = run("scan", "-k", key_file, "-", "-o", "-", stdin=gzip.compress(as_jsonl(records())))
    assert verdicts(map(json.loads, out.splitlines())) == expected
    assert "2 flagged" in err
    out, _ = run("scan", "-k", key_file, "-", "--format", "wet", "--json", stdin=as_wet(records()))
    assert json.loads(out)["flagged"] == 2


@pytest.mark.parametrize("name", ["jsonl", "parquet", "arrow"])
def test_nested_fields_and_token_ids(key, scan_rows, expected, tmp_path, name):
    tokenize = wmrs.Detector(key).tokenize
    rows = [
        {
            "meta": {"n": n, "ids": tokenize(it["text"])},
            "turns": [{"say": "Hi"}, {"say": it["text"]}],
        }
        for n, it in enumerate(records())
    ]
    path = write(tmp_path / f"in.{name}", rows)
    for text_field in ("meta.ids", "turns.1.say"):
        found = scan_rows(path, text_field=text_field, id_field="meta.n")
        assert (verdicts(found), column(found, "id")) == (expected, list(range(6)))


def test_token_ids_in_csv(key, scan_rows, expected, tmp_path):
    rows = [{"text": wmrs.Detector(key).tokenize(it["text"])} for it in records()]
    assert verdicts(scan_rows(write(tmp_path / "in.csv", rows), ids=True)) == expected


@pytest.mark.parametrize("source", ["jsonl", "parquet"])
@pytest.mark.parametrize("output", ["out.jsonl", "out.jsonl.gz", "out.parquet"])
def test_columns_pass_through_with_their_types(key, expected, tmp_path, source, output):
    extra = {"score": 0.5, "ok": True, "url": 'a"b', "gap": None}
    rows = [it | extra | {"id": n, "tags": ["x", "y"]} for n, it in enumerate(records())]
    scan(key, write(tmp_path / f"in.{source}", rows), tmp_path / output, columns=[*extra, "tags"])
    found = read(tmp_path / output)
    assert (verdicts(found), column(found, "id")) == (expected, list(range(6)))
    assert [found[0][name] for name in ("input_score", "ok", "url", "gap")] == list(extra.values())
    is_text = (source, output) == ("jsonl", "out.parquet")
    assert found[0]["tags"] == ('["x", "y"]' if is_text else ["x", "y"])


def test_mixed_ids_become_text_in_parquet(key, tmp_path):
    inputs = [
        write(tmp_path / "a.jsonl", [{"id": 7, "text": "a"}]),
        write(tmp_path / "b.arrow", records()),
    ]
    scan(key, inputs, tmp_path / "out.parquet")
    assert column(read(tmp_path / "out.parquet"), "id")[:2] == ["7", "doc0"]


def test_csv_output_holds_no_formula(key, tmp_path):
    ids = ["=1+1", "+x", "-x", "@x", "\t=x", " =x", 'a,"b"\nc', -5]
    path = write(tmp_path / "in.jsonl", [{"id": id, "text": PARAGRAPH, "=c": "=d"} for id in ids])
    scan(key, path, tmp_path / "out.csv", columns=["=c"], spans=True)
    rows = read(tmp_path / "out.csv")
    assert column(rows, "id") == [f"'{id}" for id in ids[:6]] + ['a,"b"\nc', "-5"]
    assert (rows[0]["'=c"], rows[0]["spans"], rows[0]["error"]) == ("'=d", "[]", "")
    assert float(rows[0]["z"]) == wmrs.Detector(key).detect(PARAGRAPH).z


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_folder_of_parts(key, tmp_path, monkeypatch, format):
    monkeypatch.setattr(_rows, "ROWS_PER_PART", 1000)
    scan(key, write(tmp_path / "in.jsonl", many_records()), tmp_path / "out", output_format=format)
    assert len(list((tmp_path / "out").glob(f"part-*.{format}"))) > 1
    assert column(read(tmp_path / "out"), "id") == column(many_records(), "id")


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv", "out.parquet"])
def test_only_flagged_and_empty_inputs(key, tmp_path, output):
    (tmp_path / "empty.jsonl").touch()
    assert scan(key, tmp_path / "empty.jsonl", tmp_path / output).documents == 0
    assert read(tmp_path / output) == []
    path = write(tmp_path / "in.jsonl", [*records(), {"id": "bad"}])
    scan(key, path, tmp_path / output, only_flagged=True, overwrite=True)
    assert column(read(tmp_path / output), "id") == ["doc0", "doc4", "bad"]


@pytest.mark.parametrize("name", [name for name in NAMES if "wet" not in name])
@pytest.mark.parametrize("as_folder", [False, True])
def test_copies_hold_the_records_unchanged(key, tmp_path, name, as_folder):
    inputs = [write(tmp_path / "in" / f"{part}.{name}", records()) for part in "ab"]
    keep, drop = (tmp_path / (it if as_folder else f"{it}.{name}") for it in ("keep", "drop"))
    scan(key, inputs, keep=keep, drop=drop)
    assert read(drop) == [records()[0], records()[4]] * 2
    assert read(keep) == [*records()[1:4], records()[5]] * 2
    assert not list(tmp_path.glob("*unreadable*"))
    if as_folder:
        assert (keep / f"b.{name}").is_file()


def test_copies_are_byte_for_byte_and_unreadable_records_have_their_own(key, tmp_path):
    marked, plain = (json.dumps(it["text"]).encode() for it in records()[:2])
    lines = [b'{ "text" :' + plain + b', "n": 1.50}\r\n', b"\xff{\n", b'{"text":' + marked + b"}"]
    (tmp_path / "in.jsonl").write_bytes(b"".join(lines))
    scan(key, tmp_path / "in.jsonl", keep=tmp_path / "k.jsonl", drop=tmp_path / "d.jsonl")
    copies = [
        (tmp_path / name).read_bytes() for name in ("k.jsonl", "k.unreadable.jsonl", "d.jsonl")
    ]
    assert copies == [lines[0], lines[1], lines[2] + b"\n"]


def test_copies_of_wet_and_text_files(key, scan_rows, tmp_path):
    scan(key, write(tmp_path / "in.wet.gz", records()), drop=tmp_path / "drop.wet.gz")
    rows = scan_rows(tmp_path / "drop.wet.gz", columns=["url"])
    assert column(rows, "url") == ["http://example.org/doc0", "http://example.org/doc4"]

    (tmp_path / "texts" / "deep").mkdir(parents=True)
    (tmp_path / "texts" / "marked.txt").write_text(records()[0]["text"])
    (tmp_path / "texts" / "empty.txt").touch()
    (tmp_path / "texts" / "deep" / "plain.txt").write_text(PARAGRAPH, "utf-16")
    scan(key, tmp_path / "texts", keep=tmp_path / "keep")
    assert {path.name for path in (tmp_path / "keep").rglob("*.txt")} == {"plain.txt", "empty.txt"}
    assert (tmp_path / "keep" / "deep" / "plain.txt").read_bytes() == PARAGRAPH.encode("utf-16")


def test_one_file_cannot_hold_unlike_records(key, tmp_path):
    inputs = [write(tmp_path / "a.csv", records()), write(tmp_path / "b.csv", [{"text": "x"}])]
    for keep in ("keep.csv", "keep.jsonl"):
        with pytest.raises(wmrs.Error, match="give a folder"):
            scan(key, inputs, keep=tmp_path / keep)


def test_a_parquet_file_of_one_repeated_text(scan_rows, tmp_path):
    pq.write_table(pa.table({"text": [PARAGRAPH * 200] * 300 + [None]}), tmp_path / "in.parquet")
    assert column(scan_rows(tmp_path / "in.parquet"), "status") == ["not_detected"] * 300 + [
        "error"
    ]
    assert scan_rows.summary.distinct == 1


@pytest.mark.parametrize("name", ["in.arrow", "in.parquet"])
def test_views_and_dictionaries(key, expected, tmp_path, name):
    import polars

    rows = [it | {"meta": {"tags": ["a"]}, "kind": it["id"]} for it in records()]
    for part, start in enumerate((0, 3)):
        frame = polars.DataFrame(rows[start : start + 3]).cast({"kind": polars.Categorical})
        if name == "in.arrow":
            frame.write_ipc(tmp_path / f"{part}{name}")
        else:
            views = pa.schema({"id": pa.string_view(), "text": pa.string_view()})
            pq.write_table(
                frame.to_arrow().select(views.names).cast(views), tmp_path / f"{part}{name}"
            )
    drop = tmp_path / "out" / name
    scan(
        key, f"{tmp_path}/?{name}", tmp_path / "out" / "o.jsonl", drop=drop, columns=["meta.tags.0"]
    )
    assert verdicts(read(tmp_path / "out" / "o.jsonl")) == expected
    assert column(read(drop), "id") == ["doc0", "doc4"]


@pytest.mark.parametrize(
    ("ids", "shown"),
    [
        (pa.array([b"abc", b"\xff\x00"]), ["abc", "ff00"]),
        (pa.array([0, 10**15], pa.timestamp("ms")), ["1970-01-01 00:00:00.000"]),
    ],
)
def test_ids_that_json_has_no_type_for(scan_rows, tmp_path, ids, shown):
    pq.write_table(pa.table({"id": ids, "text": [PARAGRAPH] * 2}), tmp_path / "in.parquet")
    assert column(scan_rows(tmp_path / "in.parquet"), "id")[: len(shown)] == shown


@pytest.mark.parametrize("files", [[[2**60 + 1, 1.5]], [[2**60 + 1], [1.5]]])
def test_large_ids_are_never_rounded(key, tmp_path, files):
    inputs = [
        write(tmp_path / f"{n}.{['jsonl', 'arrow'][n]}", [{"id": id, "text": "a"} for id in ids])
        for n, ids in enumerate(files)
    ]
    scan(key, inputs, tmp_path / "out.parquet")
    assert column(read(tmp_path / "out.parquet"), "id") == [str(2**60 + 1), "1.5"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.tsv", 'id\ttext\n1\t"Hello\n2\tsecond\n3\ta pipe of 12"\n', "stray quotes"),
        ("in.csv", "body,type\nfirst,image\nsecond,text\nthird,image\n", "no header"),
    ],
)
def test_ambiguous_tables_are_not_guessed_at(scan_rows, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    [row] = scan_rows(tmp_path / name)
    assert cause in row["error"]


def test_a_file_named_twice_and_an_empty_table(scan_rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    assert len(scan_rows([write(tmp_path / "a.jsonl", records()), "a.jsonl", "empty.csv"])) == 6

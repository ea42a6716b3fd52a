"""Builds corpora in every format, and reads results back."""

import csv
import gzip
import io
import json
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
from support import GPT2, PARAGRAPH, marked_text, native_key, plain_text


@cache
def records():
    key = native_key(tokenizer=GPT2)
    texts = [
        marked_text(key),
        PARAGRAPH,
        f'He said, "no; never"\nand\tleft. 水印 {plain_text(seed=1)}',
        "Too short.",
        marked_text(key, seed=2),
        plain_text(seed=3),
    ]
    return [{"id": f"doc{number}", "text": text} for number, text in enumerate(texts)]


STATUSES = [
    "watermarked",
    "not_detected",
    "not_detected",
    "too_short",
    "watermarked",
    "not_detected",
]


def as_jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def as_csv(rows, delimiter=","):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue().encode()


def wet_record(kind, id, body):
    header = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: http://example.org/{id}\r\n"
        f"WARC-Record-ID: {id}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return header.encode() + body + b"\r\n\r\n"


def as_wet(rows):
    documents = (wet_record("conversion", row["id"], row["text"].encode()) for row in rows)
    return wet_record("warcinfo", "info", b"isPartOf: a test") + b"".join(documents)


def as_arrow(rows, new):
    table, sink = pa.Table.from_pylist(rows), io.BytesIO()
    with new(sink, table.schema) as writer:
        for batch in table.to_batches(max(4, len(rows) // 5)):
            writer.write_batch(batch)
    return sink.getvalue()


ENCODERS = {
    "jsonl": as_jsonl,
    "csv": as_csv,
    "tsv": lambda rows: as_csv(rows, "\t"),
    "wet": as_wet,
    "parquet": lambda rows: as_arrow(rows, pq.ParquetWriter),
    "arrow": lambda rows: as_arrow(rows, pa.ipc.new_file),
    "arrows": lambda rows: as_arrow(rows, pa.ipc.new_stream),
}
CODECS = {
    "gz": lambda data: gzip.compress(data, 1),
    "zst": lambda data: bytes(pa.compress(data, "zstd")),
}


def write(path, rows):
    format, *codecs = path.name.split(".")[1:]
    data = ENCODERS[format](rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(CODECS[codecs[0]](data) if codecs else data)
    return path


def read(path):
    """The rows of a file in any format but WET, or of a folder of such files."""
    if path.is_dir():
        return [row for part in sorted(path.glob("[!.]*")) for row in read(part)]
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix in (".arrow", ".arrows"):
        reader = pa.ipc.open_file if path.suffix == ".arrow" else pa.ipc.open_stream
        return reader(path.read_bytes()).read_all().to_pylist()
    text = pa.input_stream(path).read().decode()
    if ".jsonl" in path.name:
        return [json.loads(line) for line in text.split("\n")[:-1]]
    return list(
        csv.DictReader(
            io.StringIO(text, newline=""), delimiter="\t" if ".tsv" in path.name else ","
        )
    )


def column(rows, name):
    return [row[name] for row in rows]


@cache
def many_records(count=3000):
    """About 1.6 kB each, so that thousands span several chunks. One in 100 is marked."""
    plain = [plain_text(100, seed) for seed in range(101)]
    marked = records()[0]["text"]
    texts = (
        f"{n} {plain[n % 101]} {plain[n % 97]}" if n % 100 else f"{n}{marked}" for n in range(count)
    )
    return [{"id": f"doc{number}", "text": text} for number, text in enumerate(texts)]

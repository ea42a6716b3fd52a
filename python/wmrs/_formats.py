"""What a file's name says of its format. Importing this loads no pyarrow."""

FORMATS = {
    "jsonl": ("jsonl", "ndjson", "json"),
    "csv": ("csv",),
    "tsv": ("tsv", "tab"),
    "wet": ("wet",),
    "text": ("txt", "text", "md", "rst"),
    "parquet": ("parquet", "pq"),
    "arrow": ("arrow", "arrows", "feather", "ipc"),
}
COLUMNAR = ("parquet", "arrow")
_BY_EXTENSION = {extension: name for name, all in FORMATS.items() for extension in all}
_CODECS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"}


def codec_of(name: str) -> str | None:
    return _CODECS.get(name.rpartition(".")[2].lower())


def format_of(name: str) -> str | None:
    stem, dot, extension = name.rpartition(".")
    if extension.lower() in _CODECS:
        _, dot, extension = stem.rpartition(".")
    return _BY_EXTENSION.get(extension.lower()) if dot else None

"""The scorer inside other frameworks."""

import os
import pickle
import signal

import pyarrow as pa
import pytest
import wmrs
from corpora import STATUSES, column, many_records, read, records, write
from support import run
from wmrs.scan import Scorer, _sink, _splits, scan


def test_the_scorer_adds_columns_to_a_batch_or_table(key):
    scorer = pickle.loads(pickle.dumps(Scorer(key, spans=True)))
    table = pa.Table.from_pylist([*records(), {"id": "none"}])
    for given in (table, table.to_batches()[0], pa.concat_tables([table[:2], table[2:]])):
        scored = scorer(given)
        assert type(scored) is type(given)
        assert scored["status"].to_pylist() == [*STATUSES, "error"]
        assert scored.select(["id", "text"]).to_pylist() == table.to_pylist()
    assert scorer(table[:0]).schema == scorer(table).schema


def test_the_scorer_never_replaces_a_column(key):
    table = pa.table({"text": ["a"], "score": [0.5]})
    with pytest.raises(wmrs.Error, match="prefix"):
        Scorer(key)(table)
    assert Scorer(key, prefix="wm_")(table).select(["score", "wm_score"]).to_pylist() == [
        {"score": 0.5, "wm_score": 0}
    ]


def test_datasets_and_polars(key):
    import datasets
    import polars

    scored = (
        datasets.Dataset.from_list(records()).with_format("arrow").map(Scorer(key), batched=True)
    )
    assert scored.data["status"].to_pylist() == STATUSES
    frame = polars.from_arrow(Scorer(key)(polars.DataFrame(records()).to_arrow()))
    assert frame["status"].to_list() == STATUSES
    assert wmrs.Detector(key).detect_batch(frame["text"]).status.tolist() == STATUSES


def test_the_datatrove_filter(key, tmp_path):
    from datatrove.data import Document
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.writers import JsonlWriter
    from wmrs.engines.datatrove import WatermarkFilter

    kept, dropped = (JsonlWriter(str(tmp_path / name)) for name in ("kept", "dropped"))
    steps = [[Document(**record) for record in records()], WatermarkFilter(key, dropped), kept]
    LocalPipelineExecutor(steps, logging_dir=str(tmp_path / "logs")).run()
    assert column(read(tmp_path / "dropped"), "id") == ["doc0", "doc4"]
    assert [row["metadata"]["wmrs"]["status"] for row in read(tmp_path / "kept")] == [
        *STATUSES[1:4],
        STATUSES[5],
    ]
    logs = "".join(path.read_text() for path in (tmp_path / "logs").rglob("*") if path.is_file())
    assert key.to_dict(secret=True)["secret"][:12] not in logs


def test_a_local_ray_starts_by_itself(key_file, scan_rows, tmp_path):
    inputs = [write(tmp_path / name, records()).name for name in ("a.parquet", "b.csv.gz")]
    run("scan", "-k", key_file, *inputs, "-o", "out.jsonl", "--engine", "ray", cwd=tmp_path)
    assert column(read(tmp_path / "out.jsonl"), "status") == STATUSES * 2


def test_two_nodes_and_a_killed_worker_give_the_local_rows(key, tmp_path, monkeypatch):
    import ray
    from ray.cluster_utils import Cluster
    from ray.thirdparty_files import psutil
    from wmrs.scan._ray import private_start

    monkeypatch.setattr(_splits, "SPLIT_BYTES", 5_000_000)
    inputs = [
        write(tmp_path / "a.jsonl", many_records(60_000)),
        write(tmp_path / "b.parquet", many_records()),
    ]
    options = {"pool": True, "spans": True}
    local = scan(key, inputs, tmp_path / "local.jsonl", drop=tmp_path / "local", **options)

    add, killed = _sink.Sink.add, []

    def add_and_kill(sink, outcome):
        for process in psutil.Process().children(recursive=True) if not killed else ():
            if process.is_running() and "MapBatches" in " ".join(process.cmdline()):
                os.kill(process.pid, signal.SIGKILL)
                killed.append(process.pid)
                break
        add(sink, outcome)

    monkeypatch.setattr(_sink.Sink, "add", add_and_kill)
    with private_start():
        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=300 << 20)
            options |= {"engine": "ray", "address": cluster.address, "drop": tmp_path / "ray"}
            remote = scan(key, inputs, tmp_path / "ray.jsonl", **options)
        finally:
            ray.shutdown()
            cluster.shutdown()
    assert killed
    assert remote == local
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()
    assert read(tmp_path / "ray") == read(tmp_path / "local")

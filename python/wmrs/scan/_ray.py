"""Runs a scan's splits on Ray Data. Workers read and score; the caller writes, in order."""

import logging
import os
import pickle
import secrets
import site
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pyarrow as pa

from wmrs import Error
from wmrs._extras import extra
from wmrs.scan._job import Job, Outcome
from wmrs.scan._splits import Split

with extra("ray"):
    import ray
    import ray.data

# Ray holds back a task's results until they fill a block, and checkpoints wait for them.
_BLOCK_BYTES = 1 << 20
# Ray keeps a record of every input block, so a huge corpus goes to it in waves.
_WAVE_SPLITS = 1 << 16
_MOST_SPLITS_PER_TASK = 16


@contextmanager
def private_start() -> Iterator[None]:
    """An environment in which a Ray that starts here listens on loopback and calls nobody."""
    with tempfile.TemporaryDirectory() as home:
        # Even with usage reports off, Ray asks the clouds' metadata servers where it runs,
        # unless the home folder describes the cluster.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        changes = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with (
            patch.dict(os.environ, changes),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            yield


@contextmanager
def _cluster(address: str | None, cpus: int) -> Iterator[None]:
    """The Ray that this process is already in, the one at `address`, or a new local one."""
    if ray.is_initialized():
        yield
        return
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address:
            ray.init(address, **quiet)
            yield
        else:
            # Workers find their cloud credentials in the real home folder.
            quiet["runtime_env"] = {"env_vars": {"HOME": str(Path.home())}}
            with private_start():
                ray.init("local", num_cpus=cpus, include_dashboard=False, **quiet)
                yield
    except ConnectionError as error:
        raise Error(f"cannot reach Ray: {error}") from None
    finally:
        ray.shutdown()


@lru_cache(maxsize=1)
def _job(pickled: bytes) -> Job:
    """A worker keeps its tokenizer and caches from one task to the next."""
    job: Job = pickle.loads(pickled)
    return job


def _row(content: object) -> pa.Table:
    return pa.table({"pickle": pa.array([pickle.dumps(content)], pa.large_binary())})


def _work(splits: pa.Table, job: bytes) -> Iterator[pa.Table]:
    try:
        for split in chain.from_iterable(map(pickle.loads, splits["pickle"].to_pylist())):
            for _, file, *_ in split:
                if file.filesystem is None and file.size and not Path(file.path).exists():
                    raise Error(f"a worker cannot see {file.path}; use a shared disk or a store")
            yield from map(_row, _job(job).outcomes(split))
    except Error as error:
        # As a result, it reaches the caller in order and without Ray's wrapping.
        yield _row(Error(str(error)))


def _portable(split: Split) -> Split:
    """Workers have their own working directories."""
    if any(part.file.size is None for part in split):
        raise Error("Ray's workers cannot read this process's pipe; scan files")
    return [
        part
        if part.file.filesystem
        else part._replace(file=part.file._replace(path=os.path.abspath(part.file.path)))  # noqa: PTH100
        for part in split
    ]


def _run(job: bytes, splits: list[Split]) -> Iterator[Outcome]:
    # A task costs Ray a tenth of a second, so each gets as much as still leaves every core two.
    cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
    step = min(-(-len(splits) // (2 * cores)), _MOST_SPLITS_PER_TASK)
    tasks = [_row(splits[at : at + step]) for at in range(0, len(splits), step)]
    dataset: Any = ray.data.from_arrow(tasks)
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    # Ray would otherwise hold cores back for later stages, and there are none.
    dataset.context.op_resource_reservation_enabled = False
    dataset.context.target_max_block_size = _BLOCK_BYTES
    results = dataset.map_batches(_work, batch_format="pyarrow", fn_args=[job])
    for block in results.iter_batches(batch_size=None, batch_format="pyarrow"):
        for outcome in map(pickle.loads, block["pickle"].to_pylist()):
            if isinstance(outcome, Error):
                raise outcome
            yield outcome


def outcomes(job: Job, splits: Iterable[Split], address: str | None) -> Iterator[Outcome]:
    waiting = map(_portable, splits)
    wave = list(islice(waiting, _WAVE_SPLITS))
    with _cluster(address, job.scorer.detectors[0].threads):
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        try:
            while wave:
                yield from _run(pickle.dumps(job), wave)
                wave = list(islice(waiting, _WAVE_SPLITS))
        except ray.exceptions.RayError as error:
            raise Error(f"Ray failed; the same command resumes the scan: {error}") from error

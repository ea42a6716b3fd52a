"""Runs vLLM's and SGLang's own sampling code on the CPU, from their wheels.

Importing either one patches torch and the environment, so they live in a process of their own.
The classes here stand in for their schedulers, and a table stands in for the model.
"""

import dataclasses
import functools
import hashlib
import importlib
import importlib.machinery
import os
import subprocess
import sys
import tempfile
import traceback
import zipfile
from array import array
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from filelock import FileLock

ENGINES = ["vllm==0.36.0", "sglang==1.0.1"]
# What the modules under test import, beyond our own environment.
LIGHT_PACKAGES = [
    "aiohttp==3.14.5",
    "apache-tvm-ffi==0.1.11",
    "blake3==1.0.12",
    "cachetools==8.0.5",
    "cbor2==6.4.0",
    "meteorjson==3.13.0",
    "msgspec==0.23.0",
    "openai==3.77.0",
    "partial-json-parser==0.2.1.1.post7",
    "psutil==7.2.2",
    "py-cpuinfo==9.0.0",
    "pybase64==1.6.0",
    "pyzmq==27.3.0",
    "sentencepiece==0.2.3",
]
STUBBED = ("torchvision", "sglang.srt.mem_cache")
WIDTH = 500
PROCESSOR = "wmrs.embed.vllm:WatermarkProcessor"
CPU = torch.device("cpu")


def _pip(*arguments):
    command = [sys.executable, "-m", "pip", *map(str, arguments), "--only-binary=:all:"]
    done = subprocess.run([*command, "--quiet", "--retries=1"], capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"cannot fetch the engines: {done.stderr[-300:]}")


def fetch():
    """The folder of the unpacked engines, without their compiled libraries."""
    pins = repr((ENGINES, LIGHT_PACKAGES, sys.implementation.cache_tag))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wmrs-tests"
    folder = cache / f"engines-{hashlib.sha256(pins.encode()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"), tempfile.TemporaryDirectory(dir=cache) as temporary:
        if not folder.exists():
            unpacked = Path(temporary) / "unpacked"
            # Only their Python is used, so the same wheels serve on any machine.
            tags = [f"--platform=manylinux_2_{glibc}_x86_64" for glibc in (28, 34)]
            _pip("download", "--no-deps", "--python-version=3.11", *tags, "-d", temporary, *ENGINES)
            _pip("install", "--no-compile", "--target", unpacked, *LIGHT_PACKAGES)
            for path in Path(temporary).glob("*.whl"):
                with zipfile.ZipFile(path) as wheel:
                    wanted = (".py", ".h", ".cuh", ".json", "/METADATA")
                    wheel.extractall(unpacked, [n for n in wheel.namelist() if n.endswith(wanted)])
            unpacked.rename(folder)
    return folder


class _Stubs:
    """Stands in for heavy packages that the code under test imports and never calls."""

    def find_spec(self, name, path, target=None):
        if name.startswith(STUBBED):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module):
        pass


def enter(folder, home):
    # With no visible GPU vLLM keeps Triton, whose interpreter then runs the GPU kernels.
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="", VLLM_TARGET_DEVICE="cpu")
    os.environ.update(VLLM_CACHE_ROOT=str(home), SGLANG_CACHE_DIR=str(home))
    # Otherwise importing tvm_ffi compiles an extension for this torch.
    os.environ["TVM_FFI_DISABLE_TORCH_C_DLPACK"] = "1"
    torch.set_num_threads(1)
    # Before the stub, so that transformers knows that torchvision is absent.
    importlib.import_module("wmrs.embed")
    sys.path.append(str(folder))
    sys.meta_path.insert(0, _Stubs())


def engine_process(home):
    pytest.importorskip("triton")
    return ProcessPoolExecutor(1, get_context("spawn"), enter, (fetch(), home))


def _run(module, name, arguments):
    try:
        getattr(importlib.import_module(module), name).__wrapped__(**arguments)
    except BaseException:
        return traceback.format_exc()


def beside_engines(test):
    """Runs a test in the process that the fixture `engines` holds."""

    @functools.wraps(test)
    def forward(engines, **arguments):
        call = engines.submit(_run, test.__module__, test.__name__, {"engines": None, **arguments})
        if failure := call.result():
            pytest.fail(failure, pytrace=False)

    return forward


@functools.cache
def _tables():
    return 1.2 * torch.randn(2, WIDTH, WIDTH, generator=torch.Generator().manual_seed(0))


def toy_logits(histories):
    """A model that looks at two tokens."""
    first, second = _tables()
    return torch.stack([first[ids[-1]] + second[ids[-2:][0]] for ids in histories])


class Vllm:
    """vLLM's loader, request table, GPU sampler and rejection sampler."""

    def __init__(self, *, installed=True, width=WIDTH, tokenizer=None, slots=4):
        import vllm.v1.worker.cpu.shm  # noqa: F401  (vLLM's own stand-ins for CUDA calls)
        from vllm.v1.worker.gpu.sample.logits_processor import build_custom_logits_processors
        from vllm.v1.worker.gpu.sample.sampler import Sampler
        from vllm.v1.worker.gpu.states import RequestState

        model = SimpleNamespace(
            model=tokenizer,
            tokenizer=tokenizer,
            skip_tokenizer_init=tokenizer is None,
            runner_type="generate",
            tokenizer_mode="hf",
            tokenizer_revision=None,
            trust_remote_code=False,
        )
        config = SimpleNamespace(model_config=model, speculative_config=None, reasoning_config=None)
        self.table = RequestState(slots, 2048, 2048, 3, width, CPU)
        names = [PROCESSOR] if installed else []
        self.processors = build_custom_logits_processors(config, self.table, False, names)
        self.sampler = Sampler(
            config, slots, width, CPU, self.table, custom_logits_processors=self.processors
        )
        self.ids = {}

    def add(self, name, prompt, output=(), *, arguments=None, temperature=1.0, seed=0):
        from vllm.sampling_params import SamplingParams

        self.ids[name] = ids = [*prompt, *output]
        self.table.add_request(name, len(prompt), ids.copy(), len(ids) - 1, 500)
        params = SamplingParams(temperature=temperature, seed=seed, extra_args=arguments)
        self.sampler.add_request(self.table.req_id_to_index[name], params)
        self.table.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def remove(self, name):
        self.table.remove_request(name)
        return self.ids.pop(name)

    def _batch(self, drafts):
        from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers

        slots = np.array([self.table.req_id_to_index[name] for name in drafts])
        counts = np.array([1 + len(draft) for draft in drafts.values()])
        starts = np.array([len(self.ids[name]) - 1 for name in drafts])
        bounds = np.cumsum([0, *counts], dtype=np.int32)
        offsets = np.concatenate([np.arange(count) for count in counts])
        fed = [token for name, draft in drafts.items() for token in (self.ids[name][-1], *draft)]
        buffers = InputBuffers(len(slots), len(fed), CPU)
        return dataclasses.replace(
            InputBatch.make_dummy(len(slots), len(fed), buffers),
            idx_mapping=torch.tensor(slots),
            idx_mapping_np=slots,
            expanded_idx_mapping=torch.tensor(slots.repeat(counts)),
            expanded_local_pos=torch.tensor(offsets, dtype=torch.int32),
            input_ids=torch.tensor(fed, dtype=torch.int32),
            positions=torch.tensor(starts.repeat(counts) + offsets),
            seq_lens=torch.tensor(starts + counts, dtype=torch.int32),
            seq_lens_cpu_upper_bound=torch.tensor(starts + counts),
            logits_indices=torch.arange(len(fed)),
            query_start_loc=torch.tensor(bounds),
            cu_num_logits=torch.tensor(bounds),
            cu_num_logits_np=bounds,
        )

    def process(self, drafts, logits):
        """The logits after temperature. A request has one row, and one more for each draft."""
        batch = self._batch(drafts)
        return self.sampler.apply_sampling_params(
            logits.clone(),
            batch.expanded_idx_mapping,
            batch.idx_mapping,
            batch.idx_mapping_np,
            batch.positions,
            batch.input_ids,
            batch.expanded_local_pos,
            batch.seq_lens_cpu_upper_bound.numpy(),
        )

    def step(self, drafts):
        from vllm.v1.worker.gpu.input_batch import post_update
        from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

        sampler, batch, table = self.sampler, self._batch(drafts), self.table
        if any(drafts.values()):
            settings = SimpleNamespace(
                num_speculative_tokens=3,
                enable_adaptive_verification=False,
                rejection_sample_method="standard",
                fly_entropy_threshold=0.0,
                fly_entropy_top_k=1,
            )
            sampler = RejectionSampler(sampler, settings, CPU)
        output = sampler(toy_logits(histories(self, drafts)), batch)
        post_update(
            batch.idx_mapping,
            table.num_computed_tokens.gpu,
            table.last_sampled_tokens,
            None,
            output.sampled_token_ids,
            output.num_sampled,
            output.num_rejected,
            batch.query_start_loc,
            table.all_token_ids.gpu,
            table.total_len.gpu,
        )
        for name, tokens, count in zip(
            drafts, output.sampled_token_ids.tolist(), output.num_sampled.tolist(), strict=True
        ):
            self.ids[name] += tokens[:count]


@functools.cache
def _configure_sglang():
    from sglang.srt.runtime_context import get_context

    get_context().override_server_args(enable_custom_logit_processor=True).install()


class Sglang:
    """SGLang's requests, batch state, draft tree and processor stage, with overlap scheduling."""

    def __init__(self, *, installed=True, width=WIDTH, tokenizer=None):
        from support import auto_tokenizer
        from wmrs.embed.sglang import request_fields

        _configure_sglang()
        self.serialised = request_fields(installed)["custom_logit_processor"]
        self.width, self.tokenizer = width, tokenizer and auto_tokenizer(tokenizer)
        self.ids, self.requests = {}, {}

    def add(self, name, prompt, output=(), *, arguments=None, temperature=1.0, seed=0, **fields):
        from sglang.srt.managers.req import Req
        from sglang.srt.sampling.sampling_params import SamplingParams

        fields = {"custom_params": arguments or {}, **fields}
        params = SamplingParams(temperature=temperature, sampling_seed=seed, **fields)
        params.verify(self.width)
        request = Req(name, "", array("q", prompt), params, custom_logit_processor=self.serialised)
        request.tokenizer = self.tokenizer
        request.output_ids.extend(output)
        self.ids[name], self.requests[name] = [*prompt, *output], request

    def remove(self, name):
        del self.requests[name]
        return self.ids.pop(name)

    def process(self, drafts, logits):
        """The logits after temperature. Every request has the same number of drafts."""
        from sglang.srt.sampling.custom_logit_processor import apply_custom_logit_processor
        from sglang.srt.sampling.host_verify_tree import HostVerifyTree
        from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
        from sglang.srt.sampling.sampling_params_pool import SamplingRows

        requests = [self.requests[name] for name in drafts]
        info = SamplingBatchInfo.greedy(len(requests), vocab_size=self.width, device="cpu")
        rows = SamplingRows(*(getattr(info, name) for name in SamplingRows._fields))
        info.set_launch_state(requests, rows, num_prefill_rows=0)
        block = torch.tensor([[self.ids[name][-1], *draft] for name, draft in drafts.items()])
        in_flight = [self.ids[request.rid][request.seqlen :] for request in requests]
        uncommitted = HostVerifyTree.from_block(block).uncommitted_output_ids(in_flight)
        logits, each = logits.clone(), block.shape[1]
        apply_custom_logit_processor(
            logits,
            info,
            rows_per_request=each,
            uncommitted_output_ids=uncommitted if any(uncommitted) else None,
        )
        temperatures = torch.tensor([request.sampling_params.temperature for request in requests])
        return logits / temperatures.repeat_interleave(each)[:, None]

    def step(self, drafts):
        logits = self.process(drafts, toy_logits(histories(self, drafts)))
        for name, row in zip(drafts, logits, strict=True):
            request, ids = self.requests[name], self.ids[name]
            # The scheduler learns of a token one step late.
            request.output_ids.extend(ids[request.seqlen :])
            seed = 10_000 * request.sampling_params.sampling_seed + len(ids)
            draw = row.softmax(0).multinomial(1, generator=torch.Generator().manual_seed(seed))
            ids.append(int(row.argmax() if request.sampling_params.top_k == 1 else draw))


def histories(engine, drafts):
    """What each row of a step follows."""
    return [
        engine.ids[name] + draft[:taken]
        for name, draft in drafts.items()
        for taken in range(len(draft) + 1)
    ]

"""torch's generators, against live torch and a plain model of the CUDA one."""

import itertools
import math

import pytest
import torch
import wmrs
from hypothesis import given
from hypothesis import strategies as st
from support import peer_key
from wmrs import _core, peers

seeds = st.integers(0, 2**64 - 1)


@given(seeds, st.integers(1, 70_000))
def test_cpu_permutations_equal_torchs(seed, n):
    expected = torch.randperm(n, generator=torch.Generator().manual_seed(seed))
    assert _core.randperm(seed, n).tolist() == expected.tolist()


def philox(seed, thread, block):
    counter, key = [block, 0, thread, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        p, q = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [
            q >> 32 ^ counter[1] ^ key[0],
            q % 2**32,
            p >> 32 ^ counter[3] ^ key[1],
            p % 2**32,
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def plain_cuda_permutation(seed, n, gpu_threads, version):
    bits = math.ceil(math.log2(n + (6 * n * n + 1) / (12 * math.log(1 / 0.9))))
    threads = min(gpu_threads, 256 * math.ceil(n / 256))
    narrow = bits <= 32 and version != "2.7"

    def sort_key(element):
        row, thread = divmod(element, threads)
        if narrow:
            draw = philox(seed, thread, row // 4)[row % 4]
        else:
            high, low = philox(seed, thread, row // 2)[2 * (row % 2) :][:2]
            draw = high << 32 | low
        return draw % (2**32 - 1 if bits <= 32 else 2**64 - 1) % 2**bits

    first_block = math.ceil(n / (threads * (4 if narrow or version == "2.4" else 2)))
    order, ties = [], 0
    for _, run in itertools.groupby(sorted(range(n), key=sort_key), sort_key):
        run = list(run)
        words = (w for b in itertools.count(first_block) for w in philox(seed, len(order), b))
        for last in reversed(range(1, len(run))):
            other = next(words) % (last + 1)
            run[last], run[other] = run[other], run[last]
            ties += 1
        order += run
    return order, ties


@pytest.mark.parametrize("version", ["2.4", "2.6", "2.7"])
def test_cuda_permutations_equal_the_plain_model_ties_included(version):
    all_ties = 0
    for n, count in [(2, 50), (9, 200), (700, 40), (30084, 1)]:
        for seed in range(2**40, 2**40 + count):
            expected, ties = plain_cuda_permutation(seed, n, 256, version)
            assert _core.randperm(seed, n, 256, version).tolist() == expected
            all_ties += ties
    assert all_ties > 10


@pytest.mark.parametrize("size", [12, 1000, 50257])
def test_cuda_detection_agrees_with_whole_permutations_at_the_boundary(size):
    key = peer_key(vocab_size=size, device="cuda", gpu_threads=40960)
    detector, green_size = wmrs.Detector(key, count="all"), size // 4
    for previous in range(1, min(size, 40)):
        order = _core.randperm(15485863 * previous, size, 40960).tolist()
        for place in [*range(green_size - 2, green_size + 2), 0, size - 1] * 2:
            assert detector.detect([previous, order[place]]).score == (place < green_size)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("n", [20, 1000, 30000, 50257, 1000003])
def test_cuda_permutations_equal_this_gpus(n):
    card = torch.cuda.get_device_properties(0)
    threads = peers.gpu_threads(
        f"{card.multi_processor_count}x{card.max_threads_per_multi_processor}"
    )
    for seed in range(15485863, 15485963):
        generator = torch.Generator("cuda").manual_seed(seed)
        expected = torch.randperm(n, generator=generator, device="cuda").cpu().numpy()
        assert (_core.randperm(seed, n, threads, str(torch.__version__)) == expected).all()

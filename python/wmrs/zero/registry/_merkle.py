"""The Merkle tree of RFC 9162, over stored hashes of its complete subtrees."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

Node = Callable[[int, int], bytes]
"""The hash of the `index`th complete subtree of 2 ** `level` leaves, given level and index."""


def leaf_hash(leaf: bytes) -> bytes:
    return hashlib.sha256(b"\0" + leaf).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


def position(level: int, index: int) -> int:
    """A subtree's place in the order in which subtrees become complete."""
    last = ((index + 1) << level) - 1
    return 2 * last - last.bit_count() + level


class Frontier:
    """The complete subtrees of a tree of `size` leaves, which is all that appending needs."""

    def __init__(self, size: int = 0, node: Node | None = None) -> None:
        levels = (level for level in reversed(range(size.bit_length())) if size >> level & 1)
        self.size = size
        self._peaks = [node(level, (size >> level) - 1) for level in levels] if node else []

    def append(self, leaf: bytes) -> list[tuple[int, bytes]]:
        """Returns the position and hash of each subtree that this completes."""
        made = [(position(0, self.size), leaf_hash(leaf))]
        while self.size >> (len(made) - 1) & 1:
            made.append((made[-1][0] + 1, _parent(self._peaks.pop(), made[-1][1])))
        self._peaks.append(made[-1][1])
        self.size += 1
        return made

    def root(self) -> bytes:
        root = self._peaks[-1] if self._peaks else hashlib.sha256().digest()
        for peak in self._peaks[-2::-1]:
            root = _parent(peak, root)
        return root


def _middle(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)


def _subtree(node: Node, start: int, end: int) -> bytes:
    if (size := end - start).bit_count() == 1:
        return node(size.bit_length() - 1, start // size)
    return _parent(
        _subtree(node, start, _middle(start, end)), _subtree(node, _middle(start, end), end)
    )


def _siblings(
    last: int, size: int, is_goal: Callable[[int, int], bool]
) -> Iterator[tuple[int, int]]:
    """The ranges beside the way down to leaf `last`, and then the range at which it stops."""
    start, end = 0, size
    while not is_goal(start, end):
        middle = _middle(start, end)
        yield (middle, end) if last < middle else (start, middle)
        start, end = (start, middle) if last < middle else (middle, end)
    yield start, end


def _inclusion_ranges(index: int, size: int) -> list[tuple[int, int]]:
    return [*_siblings(index, size, lambda start, end: end - start == 1)][-2::-1]


def inclusion_proof(node: Node, index: int, size: int) -> list[bytes]:
    return [_subtree(node, *it) for it in _inclusion_ranges(index, size)]


def is_included(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size < 2**63 or len(proof) != len(ranges := _inclusion_ranges(index, size)):
        return False
    found = leaf_hash(leaf)
    for (start, _), sibling in zip(ranges, proof, strict=True):
        found = _parent(found, sibling) if start > index else _parent(sibling, found)
    return found == root


def _consistency_ranges(old_size: int, size: int) -> list[tuple[int, int]]:
    return [*_siblings(old_size - 1, size, lambda _, end: end == old_size)][::-1]


def consistency_proof(node: Node, old_size: int, size: int) -> list[bytes]:
    # The verifier already has the old root.
    return [
        _subtree(node, *it) for it in _consistency_ranges(old_size, size) if it != (0, old_size)
    ]


def is_consistent(
    old_size: int, old_root: bytes, size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    """Whether the old tree's leaves are the first of the new one's."""
    if not 0 < old_size <= size < 2**63:
        return False
    ranges = _consistency_ranges(old_size, size)
    hashes = [old_root, *proof] if ranges[0] == (0, old_size) else proof
    if len(hashes) != len(ranges):
        return False
    old = new = hashes[0]
    for (start, _), sibling in zip(ranges[1:], hashes[1:], strict=True):
        if start >= old_size:
            new = _parent(new, sibling)
        else:
            old, new = _parent(sibling, old), _parent(sibling, new)
    return (old, new) == (old_root, root)

"""One document, in the forms that the core reads."""

from collections.abc import Sequence
from typing import Any, Protocol

from wmrs import _core


class _Array(Protocol):
    def tolist(self) -> Any: ...


Document = str | bytes | Sequence[int] | _Array
"""Text, the bytes of a text file, or token ids in a list, array or tensor."""


def document(given: Any) -> Any:
    """`given` as a str or a list. Anything else is left for the core to refuse."""
    if isinstance(given, str | list):
        return given
    if isinstance(given, bytes | bytearray):
        return _core.decode(bytes(given))
    if isinstance(given, Sequence):
        return list(given)
    return given.tolist() if hasattr(given, "tolist") else given

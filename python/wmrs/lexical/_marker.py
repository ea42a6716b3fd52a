"""Marks one text, whole or as it arrives."""

import codecs
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, AnyStr, NamedTuple

from wmrs import Error, Key, _core
from wmrs._key import native_key

_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Edit(NamedTuple):
    """`text[start:end]` was `old`, and becomes `new`."""

    start: int
    end: int
    old: str
    new: str


class _Stream:
    """Takes text, or bytes that may be cut inside a character, and gives the same kind back."""

    def __init__(self, native: _core.MarkingStream) -> None:
        self._native, self._head, self._codec = native, b"", ""
        self._is_binary = False

    def push(self, piece: Any, is_last: bool = False) -> Any:
        self._is_binary |= isinstance(piece, bytes)
        marked = self._native.push(self._decoded(piece, is_last) if self._is_binary else piece)
        marked += self._native.finish() if is_last else ""
        return marked.encode(self._codec or "utf-8") if self._is_binary else marked

    def finish(self) -> Any:
        return self.push(b"" if self._is_binary else "", True)

    def _decoded(self, piece: bytes, is_last: bool) -> str:
        try:
            if not self._codec:
                piece = self._head = self._head + piece
                if len(piece) < 2 and not is_last:
                    return ""
                # These codecs keep the byte-order mark as a character, so it comes out again.
                self._codec = _UTF_16.get(piece[:2], "utf-8")
                self._decoder = codecs.getincrementaldecoder(self._codec)()
            return self._decoder.decode(piece, is_last)
        except (UnicodeError, TypeError):
            raise Error("not text: send UTF-8, or UTF-16 with a byte-order mark") from None


class Marker:
    """Marks text under a `lexical` key. Marking a text again changes nothing.

    Threads can share it, and it survives pickling.
    """

    def __init__(self, key: Key) -> None:
        self._key, self._native = key, _core.LexicalMarker(native_key(key))

    def mark(self, text: AnyStr) -> AnyStr:
        """The bytes of a file keep their encoding."""
        if isinstance(text, str):
            return self._native.mark(text)
        if not isinstance(text, bytes):
            raise Error("only text can be marked")
        # It refuses binary data, which may well be valid UTF-8.
        _core.decode(text)
        marked: bytes = _Stream(self._native.stream()).push(text, True)
        return marked

    def edits(self, text: str) -> list[Edit]:
        """What `mark` changes, in order. A repaired "a" or "an" is an edit of its own."""
        return [
            Edit(start, end, text[start:end], new) for start, end, new in self._native.edits(text)
        ]

    def stream(self, pieces: Iterable[AnyStr]) -> Iterator[AnyStr]:
        """Marks one text as it arrives. The result is that of `mark`, however the text is cut."""
        stream = _Stream(self._native.stream())
        yield from filter(None, map(stream.push, pieces))
        if rest := stream.finish():
            yield rest

    async def astream(self, pieces: AsyncIterable[AnyStr]) -> AsyncIterator[AnyStr]:
        """As `stream`, for `async for`."""
        stream = _Stream(self._native.stream())
        async for piece in pieces:
            if marked := stream.push(piece):
                yield marked
        if rest := stream.finish():
            yield rest

    def __reduce__(self) -> tuple[Any, ...]:
        return Marker, (self._key,)


def mark(key: Key, text: AnyStr) -> AnyStr:
    """`text` under the mark of a `lexical` key."""
    return Marker(key).mark(text)

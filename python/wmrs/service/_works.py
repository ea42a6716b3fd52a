"""The routes that use a registry and its encoder."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from wmrs import Error
from wmrs.service import _messages as m
from wmrs.service._calls import Call
from wmrs.service._lanes import Lanes
from wmrs.service._limits import Limits, Refusal
from wmrs.zero._comparison import FEWEST_UNITS

if TYPE_CHECKING:
    from wmrs.zero import Fingerprint
    from wmrs.zero.registry import Registry

T = TypeVar("T")
# Encoding takes thousands of times as long as detection.
_CHARACTERS_A_VERDICT = 4000
_SMALL_CHARACTERS = 30_000


def _shown(call: Call, fields: dict[str, Any], public_part: type[T]) -> T | dict[str, Any]:
    return fields if call.is_expert else msgspec.convert(fields, public_part)


class Works:
    def __init__(self, registry: "Registry", limits: Limits) -> None:
        self._registry, self._limits = registry, limits
        self._fingerprinter = registry.fingerprinter
        # The first text sets the tokenizer up, which two threads may not do at once.
        self._fingerprinter("This sentence loads the encoder before the first request does.")
        self.lanes = Lanes(_SMALL_CHARACTERS, limits.waiting // 4, threads=1)

    async def _run(self, call: Call, work: Callable[..., T], *texts: str) -> T:
        """Calls `work` with the fingerprints of `texts`."""
        size = sum(map(len, texts))
        if size > (most := self._limits.work_characters):
            raise Refusal(413, f"the registry takes up to {most:,} characters a request")
        call.charge(size // _CHARACTERS_A_VERDICT)

        def with_fingerprints() -> T:
            try:
                fingerprints = [*self._fingerprinter.all(texts)]
            except Error as error:
                raise Refusal(422, str(error)) from None
            return work(*fingerprints)

        return await self.lanes.run(size, with_fingerprints)

    async def compare(self, call: Call, body: m.CompareRequest) -> m.Comparison | dict[str, Any]:
        """Test whether one text derives from another"""
        found = await self._run(call, self._registry.compare, body.a, body.b)
        return _shown(call, found.to_dict(), m.Comparison)

    async def check(self, call: Call, body: m.CheckRequest) -> m.Check | dict[str, Any]:
        """Find the registered works that a text matches"""
        found = await self._run(call, self._registry.check, body.text)
        return _shown(call, found.to_dict(), m.Check)

    async def register(self, call: Call, body: m.RegisterRequest) -> m.Registered:
        """Register a work (needs a token)"""

        def add(work: "Fingerprint") -> m.Registered:
            if work.is_empty:
                raise Refusal(422, "the text is empty")
            receipt = self._registry.add(work, body.label, warn=False)
            return m.Registered(receipt, len(work) >= FEWEST_UNITS)

        return await self._run(call, add, body.text)

    async def receipt(self, call: Call) -> dict[str, Any]:
        """Get an entry's receipt again (experts only)"""
        digits = call.scope["path_params"]["number"]

        def read() -> dict[str, Any]:
            if not (digits[:18].isdecimal() and 1 <= int(digits[:18]) <= len(self._registry)):
                raise Refusal(404, "there is no such entry")
            return self._registry.receipt(int(digits[:18]))

        return await self._run(call, read)

    async def head(self, call: Call) -> dict[str, Any]:
        """Get the signed head of the registry's log"""
        call.charge(1)
        return await self._run(call, self._registry.head)

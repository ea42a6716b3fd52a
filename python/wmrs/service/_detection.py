"""The routes that use watermark keys."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from wmrs import Error, Span, _core
from wmrs.service import _messages as m
from wmrs.service._calls import Call, Plain, encoded
from wmrs.service._keyring import Keyring, Test
from wmrs.service._lanes import AT_ONCE, Lanes
from wmrs.service._limits import Limits, Refusal
from wmrs.service._watched import Watched
from wmrs.signed import Signer

T = TypeVar("T")
Document = str | list[int]
_RUNNING_POINTS = 40
# In bytes of text, as the lanes count effort.
_DOCUMENT_EFFORT, _SIGNATURE_EFFORT, _EXPLAINED_BYTE_EFFORT = 500, 20_000, 60


def _one_of(text: T | None, ids: Any, name: str) -> tuple[Any, bool]:
    if (text is None) == (ids is None):
        raise Refusal(422, f"give either `{name}` or `ids`")
    return (ids, False) if text is None else (text, True)


def _verdict(test: Test, found: tuple[int, Any], is_expert: bool) -> m.Verdict:
    number, (status, *figures) = found
    key, tried = test.keys[number], len(test.keys)
    if is_expert:
        return m.Verdict(status, key.id, key.scheme, tried, test.fpr, *figures)
    # Which key came closest would tell of the colours in a text far too short to be flagged.
    if status == "watermarked" or tried == 1:
        return m.Verdict(status, key.id, key.scheme, tried, test.fpr)
    return m.Verdict(status, None, None, tried, test.fpr)


def _explain(verdict: m.Verdict, detector: _core.Detector, document: Document, prompt: Any) -> None:
    def corrected(log10_p: float) -> float:
        return min(log10_p + math.log10(verdict.keys_tried), 0)

    _, tokens, spans = detector.explain(document, prompt, verdict.keys_tried)
    verdict.p_threshold = detector.p_threshold()
    verdict.spans = [Span(*it) for it in spans]
    verdict.tokens = [m.Token(*it) for it in tokens]
    # Cutting between tokens keeps words whole.
    ends = [it[2] or number for number, it in enumerate(tokens, 1)]
    ends = sorted({*ends[:: len(ends) // _RUNNING_POINTS + 1], len(document)})
    verdict.running = [
        m.Progress(end, corrected(detector.detect(document[:end], prompt)[2])) for end in ends
    ]


class Detection:
    def __init__(
        self, keyring: Watched[Keyring], signer: Signer | None, limits: Limits, threads: int | None
    ) -> None:
        self._keyring, self._signer, self._limits = keyring, signer, limits
        self.lanes = Lanes(4 << 20, limits.waiting, threads)

    async def _test(self, call: Call, options: m.TestOptions, is_text: bool) -> Test:
        if options.fpr is not None:
            call.require_expert("choosing `fpr`")
        if options.sign and self._signer is None:
            raise Refusal(422, "this verifier has no signing key")
        return (await self._keyring.current()).test(options.key, is_text, options.fpr)

    async def _run(self, effort: int, work: Callable[[], T]) -> T:
        try:
            return work() if effort <= AT_ONCE else await self.lanes.run(effort, work)
        except Error as error:
            raise Refusal(422, str(error)) from None

    def _sign(self, verdict: m.Verdict, test: Test, *content: Any, **how: Any) -> None:
        """It holds no figures, even for an expert, since it is made to be passed on."""
        is_named = verdict.status == "watermarked" or len(test.keys) == 1
        fields = {
            "status": verdict.status,
            "key": verdict.key if is_named else None,
            "scheme": verdict.scheme if is_named else None,
            "keys_tried": {key.id: key.scheme for key in test.keys},
            "fpr": test.fpr,
        }
        if self._signer:
            verdict.signed = self._signer.sign(fields, *content, **how)

    async def detect(self, call: Call, body: m.DetectRequest) -> m.Verdict | Plain:
        """Test one text"""
        document, is_text = _one_of(body.text, body.ids, "text")
        if body.prompt is not None and isinstance(body.prompt, str) != is_text:
            raise Refusal(422, "the prompt of a text is text, and that of ids is ids")
        test = await self._test(call, body, is_text)
        effort = call.size * test.effort
        if body.explain:
            call.require_expert("`explain`")
            if call.size > self._limits.explained < len(document) + len(body.prompt or ""):
                raise Refusal(413, f"`explain` takes up to {self._limits.explained:,} characters")
            effort = effort * _RUNNING_POINTS // 2 + call.size * _EXPLAINED_BYTE_EFFORT

        def work() -> Plain:
            found = test.scanner.detect(document, body.prompt)
            verdict = _verdict(test, found, call.is_expert)
            if body.explain:
                _explain(verdict, test.detectors[found[0]], document, body.prompt)
            if body.sign:
                self._sign(verdict, test, [document], body.prompt)
            call.gate.metrics.verdicts(verdict.status).inc()
            return encoded(verdict)

        return await self._run(effort, work)

    async def _many(
        self, call: Call, body: m.ManyRequest, most: int
    ) -> tuple[Sequence[Document], Test, int]:
        documents, is_text = _one_of(body.texts, body.ids, "texts")
        if len(documents) > most:
            raise Refusal(413, f"the request is over the limit of {most:,} documents")
        test = await self._test(call, body, is_text)
        return documents, test, call.size * test.effort + len(documents) * _DOCUMENT_EFFORT

    async def batch(self, call: Call, body: m.ManyRequest) -> m.Verdicts | Plain:
        """Test many texts, each on its own"""
        documents, test, effort = await self._many(call, body, self._limits.batch)
        call.charge(len(documents))

        def work() -> Plain:
            found = test.scanner.detect_batch(
                _core.Documents.separate([*documents]), self.lanes.share()
            )
            verdicts = [_verdict(test, it, call.is_expert) for it in found]
            for verdict, document in zip(verdicts, documents if body.sign else (), strict=False):
                self._sign(verdict, test, [document])
            for status, count in Counter(it.status for it in verdicts).items():
                call.gate.metrics.verdicts(status).inc(count)
            return encoded(m.Verdicts(verdicts))

        return await self._run(effort + body.sign * len(documents) * _SIGNATURE_EFFORT, work)

    async def pool(self, call: Call, body: m.ManyRequest) -> m.Verdict:
        """Test many texts as one"""
        documents, test, effort = await self._many(call, body, self._limits.pool)

        def work() -> m.Verdict:
            found = test.scanner.detect_pooled(_core.Documents.separate([*documents]))
            verdict = _verdict(test, found, call.is_expert)
            if body.sign:
                self._sign(verdict, test, documents, is_pooled=True)
            call.gate.metrics.verdicts(verdict.status).inc()
            return verdict

        return await self._run(3 * effort, work)

    async def mark(self, call: Call, body: m.MarkRequest) -> m.Marked:
        """Apply a lexical key to a text (experts only)"""
        key_id, marker = (await self._keyring.current()).marker(body.key)

        def work() -> m.Marked:
            edits = [m.Edit(*edit) for edit in marker.edits(body.text)]
            return m.Marked(marker.mark(body.text), key_id, edits)

        return await self._run(4 * call.size, work)

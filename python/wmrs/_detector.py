from __future__ import annotations

from functools import cached_property, partial
from typing import Any, Literal

from wmrs import _core
from wmrs._core import Error
from wmrs._documents import Document, document
from wmrs._key import Key, native_key
from wmrs._results import Baseline, Explanation, Results, Span, Token, Verdict


class Detector:
    """Tests documents for one key's watermark. Threads can share it, and it survives pickling.

    Args:
        fpr: The false-positive rate to allow: by default the one that the key was calibrated for,
            or else 1e-5.
        count: Which tokens count. Only "distinct" gives a valid p-value; "peer" (the peer's own
            filter for repeats) and "all" reproduce other tools' figures.
        threads: The threads for a batch; all cores by default.
        z_threshold: Decides by z above this, in place of `fpr`.
        normalizer: Replaces the key's: "none", or any of "default", "unwrap", "unicode",
            "homoglyphs" and "truecase", joined by commas.
        cache_bytes: The most memory to spend on remembering a peer scheme's green lists.
        baseline: For a `lexical` key, word counts to use in place of its lexicon's.
    """

    def __init__(
        self,
        key: Key,
        fpr: float | None = None,
        count: Literal["distinct", "peer", "all"] = "distinct",
        threads: int | None = None,
        *,
        z_threshold: float | None = None,
        normalizer: str | None = None,
        cache_bytes: int = _core.DEFAULT_CACHE_BYTES,
        baseline: Baseline | None = None,
    ) -> None:
        lexicon = getattr(key, "lexicon_sha256", None)
        if baseline is not None and getattr(baseline, "lexicon_sha256", "") != lexicon:
            raise Error("the baseline must come from `wmrs.lexical.baseline`, for this lexicon")
        self._key = key
        self._options: dict[str, Any] = {
            "fpr": fpr,
            "count": count,
            "threads": threads,
            "z_threshold": z_threshold,
            "normalizer": normalizer,
            "cache_bytes": cache_bytes,
        }
        try:
            counts = baseline.counts if baseline else None
            self._native = _core.Detector(native_key(key), **self._options, baseline=counts)
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(
                "`fpr` and `z_threshold` are numbers, `count` and `normalizer` are text, `threads` "
                f"is a whole number from 1 and `cache_bytes` one from 0 ({error})"
            ) from None
        self._options |= {"baseline": baseline} if baseline else {}

    @property
    def key(self) -> Key:
        return self._key

    @property
    def fpr(self) -> float:
        return self._native.fpr()

    @property
    def p_threshold(self) -> float:
        """The largest p-value that is flagged: `fpr`, or less where one key's rate would drift."""
        return self._native.p_threshold()

    @property
    def baseline(self) -> Baseline | None:
        return self._options.get("baseline")

    @property
    def threads(self) -> int:
        return self._native.threads()

    @cached_property
    def _with_spans(self) -> _core.Scanner:
        return _core.Scanner([self._native], True, False)

    def detect(
        self, text_or_ids: Document, *, prompt: Document | None = None, spans: bool = False
    ) -> Verdict:
        """Tests one document. A `prompt` is context for its first tokens, and is never scored.

        With `spans`, its best passage is tested too, and the p-value pays for both tests.
        """
        if spans:
            return Verdict(*self._with_spans.detect(document(text_or_ids), document(prompt))[1])
        return Verdict(*self._native.detect(document(text_or_ids), document(prompt)))

    def detect_batch(self, texts_or_ids: Any, *, attention_mask: Any = None) -> Results:
        """Tests a list of documents, the rows of a 2-D array or tensor, or an Arrow column.

        Padding is skipped if it is one of the key's special tokens, or 0 in `attention_mask`.
        """
        # Imported late, since one detection from the command line is quicker than numpy's start.
        import numpy as np

        from wmrs._batches import batches

        parts = map(self._native.detect_batch, batches(texts_or_ids, attention_mask))
        status, *numbers = map(np.concatenate, zip(*parts, strict=True))
        return Results(np.array(_core.STATUSES)[status], *numbers)

    def explain(self, text_or_ids: Document, *, prompt: Document | None = None) -> Explanation:
        """As `detect`, with each token's place, colour and role, and the marked passages."""
        given = document(text_or_ids)
        verdict, fields, spans = self._native.explain(given, document(prompt), 1)
        tokens = [
            Token(id, start, end, None if start is None else given[start:end], score, role, green)
            for id, start, end, score, role, green in fields
        ]
        return Explanation(Verdict(*verdict), tokens, [Span(*span) for span in spans])

    def tokenize(self, text: Document) -> list[int]:
        """The ids that the detector reads in `text`, after normalising it."""
        return self._native.ids(document(text))

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Detector({self._key!r}{options})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Detector, **self._options), (self._key,)

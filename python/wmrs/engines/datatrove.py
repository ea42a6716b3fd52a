"""A datatrove step that removes marked documents."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from wmrs import Key
from wmrs._extras import extra
from wmrs.scan import Scorer

with extra("datatrove"):
    from datatrove.data import Document
    from datatrove.pipeline.filters.base_filter import BaseFilter


class WatermarkFilter(BaseFilter):  # type: ignore[misc]
    """Drops documents that carry a key's mark, and those that cannot be read, each with its reason.

    Every document gains its verdict as `metadata["wmrs"]`. `options` are those of `Scorer`.
    """

    name = "wmrs watermark"

    def __init__(
        self,
        keys: Key | Iterable[Key],
        exclusion_writer: Any = None,
        batch_size: int = 256,
        **options: Any,
    ) -> None:
        super().__init__(exclusion_writer, batch_size)
        self.scorer = Scorer(keys, **options)

    def filter(self, doc: Document) -> bool | tuple[bool, str]:
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Document]) -> list[bool | tuple[bool, str]]:
        texts = pa.array([doc.text.encode(errors="replace") for doc in batch], pa.large_binary())
        kept: list[bool | tuple[bool, str]] = []
        for doc, verdict in zip(batch, self.scorer.score(texts).to_pylist(), strict=True):
            doc.metadata["wmrs"] = verdict
            status = verdict[f"{self.scorer.prefix}status"]
            kept.append((False, status) if status in ("watermarked", "error") else True)
        return kept

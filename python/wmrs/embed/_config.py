import json
from collections.abc import Iterator
from typing import Any

from transformers.generation.configuration_utils import BaseWatermarkingConfig

from wmrs._key import Key
from wmrs.embed._processor import WatermarkProcessor


class WatermarkingConfig(BaseWatermarkingConfig):
    """Holds a key for `generate`, and keeps its secret out of all that transformers writes."""

    def __init__(self, key: Key) -> None:
        self._processor = WatermarkProcessor(key)
        self._key_id = key.id

    def validate(self) -> None:
        """The key was checked when it was made."""

    def construct_processor(self, vocab_size: int, device: Any = None) -> WatermarkProcessor:
        return self._processor

    def to_dict(self) -> dict[str, Any]:
        # Loading this back fails with the name below in the error. With no unknown name it would
        # quietly mark under transformers' public secret, and with no entry, not mark at all.
        return {"wmrs_key_is_not_saved__pass_watermarking_config_again": self._key_id}

    def to_json_string(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.to_dict().items())

    def __eq__(self, other: object) -> bool:
        return self is other

    def __deepcopy__(self, memo: object) -> "WatermarkingConfig":
        # `generate` copies its configuration on every call.
        return self


def watermarking_config(key: Key) -> WatermarkingConfig:
    """Marks with `key`, given as `watermarking_config=` to `generate` or to a pipeline."""
    return WatermarkingConfig(key)

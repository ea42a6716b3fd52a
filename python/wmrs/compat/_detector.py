import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wmrs import Detector, Error, _core
from wmrs._documents import Document, document
from wmrs.compat._base import WatermarkBase
from wmrs.compat._winmax import best_window, z_scores


class TooShort(Error, ValueError):
    """There is no token to score. The original raises a ValueError here."""


class WatermarkDetector(WatermarkBase):
    """Counts green tokens as the original does, with no torch and no GPU.

    `device` is where the text was marked. For "cuda" on a machine without that GPU, name it with
    `gpu`, as in gpu="A100".
    """

    def __init__(
        self,
        *args: Any,
        device: Any = None,
        tokenizer: Any = None,
        z_threshold: float = 4.0,
        normalizers: Sequence[str] = ("unicode",),
        ignore_repeated_bigrams: bool = True,
        ignore_repeated_ngrams: bool = True,
        gpu: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if device is None:
            raise Error('pass `device`, "cpu" or "cuda": their green lists are unrelated')
        self.device, self.tokenizer, self.z_threshold = device, tokenizer, z_threshold
        self.normalizers = list(normalizers or ())
        self.ignore_repeated_bigrams = ignore_repeated_bigrams and ignore_repeated_ngrams
        key = self._key(device, gpu, tokenizer)
        self._detector = Detector(key, count="peer" if self.ignore_repeated_bigrams else "all")
        self._exact = Detector(key) if self.ignore_repeated_bigrams else self._detector

    def _tokenize(self, text: str) -> list[int]:
        if self.tokenizer is None:
            raise Error("pass the model's `tokenizer` to detect from text")
        spellings = None
        if "truecase" in self.normalizers:
            spellings = _core.TokenizerFile(self.tokenizer.backend_tokenizer.to_str())
        text = _core.normalize(text, ",".join(self.normalizers) or "none", spellings)
        ids: list[int] = self.tokenizer(text, add_special_tokens=False)["input_ids"]
        return ids

    def detect(
        self,
        text: str | None = None,
        tokenized_text: Document | None = None,
        return_prediction: bool = True,
        return_scores: bool = True,
        z_threshold: float | None = None,
        *,
        window_size: str | None = None,
        window_stride: int | None = None,
        convert_to_float: bool = False,
        return_num_tokens_scored: bool = True,
        return_num_green_tokens: bool = True,
        return_green_fraction: bool = True,
        return_z_score: bool = True,
        return_p_value: bool = True,
        return_green_token_mask: bool = False,
        return_green_token: bool = False,
        return_z_at_T: bool | None = None,
    ) -> dict[str, Any]:
        """The original's result. Its `p_value` is the normal tail; rely on `exact_p_value`."""
        if (text is None) == (tokenized_text is None):
            raise Error("pass either `text` or `tokenized_text`")
        ids = document(tokenized_text) if text is None else self._tokenize(text)
        wanted = {
            "num_tokens_scored": return_num_tokens_scored,
            "num_green_tokens": return_num_green_tokens,
            "green_fraction": return_green_fraction,
            "z_score": return_z_score,
            "p_value": return_p_value or return_prediction,
            "exact_p_value": return_p_value or return_prediction,
            "green_token_mask": return_green_token_mask,
            "green_token": return_green_token or return_green_token_mask,
            "z_score_at_T": self._reports_running_z if return_z_at_T is None else return_z_at_T,
        }

        verdict = self._detector.detect(ids)
        if verdict.scored == 0:
            raise TooShort("the text has no token after the seeding scheme's context")
        scores: dict[str, Any] = {
            "num_tokens_scored": verdict.scored,
            "num_green_tokens": verdict.score,
            "z_score": verdict.z,
            "exact_p_value": self._exact.detect(ids).p_value,
        }
        if window_size is not None or wanted["green_token"] or wanted["z_score_at_T"]:
            scores |= self._token_scores(ids, window_size, window_stride or 1)
        scores["green_fraction"] = scores["num_green_tokens"] / scores["num_tokens_scored"]
        scores["p_value"] = math.erfc(scores["z_score"] / math.sqrt(2)) / 2

        result = {name: scores[name] for name in wanted if wanted[name] and return_scores}
        if return_prediction:
            least = self.z_threshold if z_threshold is None else z_threshold
            result["prediction"] = scores["z_score"] > least
            if result["prediction"]:
                result["confidence"] = 1 - scores["p_value"]
        if convert_to_float:
            result |= {name: float(v) for name, v in result.items() if isinstance(v, int)}
        return result

    def _token_scores(self, ids: list[int], window_size: str | None, stride: int) -> dict[str, Any]:
        tokens = [token for token in self._detector.explain(ids).tokens if token.score is not None]
        green = np.array([token.score for token in tokens if token.counted], np.int64)
        latest_counted = np.cumsum([token.counted for token in tokens]) - 1
        scores: dict[str, Any] = {
            "green_token_mask": [token.score == 1 for token in tokens],
            "green_token": [token.id for token in tokens if token.score == 1],
        }
        if window_size is None:
            running_z = z_scores(green.cumsum(), np.arange(1, len(green) + 1), self.gamma)
            return scores | {"z_score_at_T": running_z[latest_counted]}

        window = best_window(green, self.gamma, window_size, stride)
        return scores | {
            "num_tokens_scored": window.size,
            "num_green_tokens": window.green,
            "z_score": window.z,
            "z_score_at_T": window.running_z[latest_counted],
            "exact_p_value": self._exact_window_p_value(ids, window_size, stride),
        }

    def _exact_window_p_value(self, ids: list[int], window_size: str, stride: int) -> float:
        """The same search over the tokens that are evidence, corrected for every window tried."""
        tokens = self._exact.explain(ids).tokens
        green = np.array([token.score for token in tokens if token.counted], np.int64)
        try:
            window = best_window(green, self.gamma, window_size, stride)
        except Error:
            return 1.0
        tail = 10.0 ** _core.binomial_log10_tail(window.green, window.size, self.gamma)
        return min(1.0, tail * window.tried)

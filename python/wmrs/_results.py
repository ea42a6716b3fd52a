from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Status = Literal["watermarked", "not_detected", "too_short"]
Role = Literal["counted", "repeat", "context", "special", "unkeyed"]


@dataclass(frozen=True)
class Verdict:
    """Whether a text carries a key's mark. `not_detected` says nothing about who wrote it."""

    status: Status
    p_value: float
    """The chance of so high a score in text written without the key."""
    log10_p: float
    """Stays exact where `p_value` underflows to 0."""
    z: float
    scored: int
    """The number of tokens that counted."""
    score: float
    """The sum of their scores: the green tokens, or SynthID's g-values. It is an int, except
    for Gumbel-max's sum of -ln(1 - u)."""

    def to_dict(self) -> dict[str, Any]:
        return dict(self.__dict__)


@dataclass(frozen=True, eq=False)
class Results:
    """The verdicts of a batch, as one array for each field. Indexing gives a `Verdict`."""

    status: NDArray[np.str_]
    p_value: NDArray[np.float64]
    log10_p: NDArray[np.float64]
    z: NDArray[np.float64]
    scored: NDArray[np.int64]
    score: NDArray[Any]

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, index: int) -> Verdict:
        return Verdict(*(column[index].item() for column in self.__dict__.values()))

    def __iter__(self) -> Iterator[Verdict]:
        return map(Verdict, *(column.tolist() for column in self.__dict__.values()))

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """The columns, as a data frame's constructor takes them."""
        return dict(self.__dict__)


# Not frozen, which would make it three times as slow to build.
@dataclass(slots=True)
class Token:
    """One token of an `Explanation`. For input given as ids, it has no place or text."""

    id: int
    start: int | None
    end: int | None
    text: str | None
    """`document[start:end]`. Tokens that each hold part of a character all show it."""
    score: float | None
    """None with too little context. Under a green list it is 1 or 0."""
    role: Role
    green: bool | None
    """Where scores are not just 1 and 0, the high ones are green."""

    @property
    def counted(self) -> bool:
        return self.role == "counted"


@dataclass(frozen=True)
class Span:
    """A marked passage: `document[start:end]`, or tokens `start_token` up to `end_token`."""

    start: int | None
    end: int | None
    start_token: int
    end_token: int
    p_value: float
    """At least the chance of so strong a passage anywhere in a text written without the key."""
    log10_p: float
    scored: int
    score: float


@dataclass(frozen=True)
class Explanation:
    """A verdict and the tokens behind it. It reveals green lists: keep it as secret as the key."""

    verdict: Verdict
    tokens: list[Token]
    spans: list[Span]


@dataclass(frozen=True)
class Baseline:
    """How often each word of a lexicon occurs in unmarked text; see `wmrs.lexical.baseline`."""

    counts: list[int] = field(repr=False)
    lexicon_sha256: str

    @property
    def sha256(self) -> str:
        """Of the counts, by which a commitment promises them."""
        return hashlib.sha256(",".join(map(str, self.counts)).encode()).hexdigest()

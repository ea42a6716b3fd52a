"""What the service takes on, and how it declines the rest."""

from dataclasses import astuple, dataclass

from wmrs import Error


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 8 << 20
    batch: int = 1000
    """The documents of a batch."""
    pool: int = 100_000
    """The documents of a pooled test."""
    explained: int = 200_000
    """The characters or ids of a document that is explained."""
    work_characters: int = 1_000_000
    """Of the texts in one request to the registry."""
    quota: int = 1000
    """An ordinary caller's verdicts an hour."""
    waiting: int = 64
    """The small requests that may wait for a thread. An eighth as many large ones may."""
    held_bytes: int = 128 << 20
    """Of all large bodies that are in memory at once."""
    read_seconds: float = 30
    """For a request to arrive."""

    def __post_init__(self) -> None:
        if not all(isinstance(it, int | float) and it > 0 for it in astuple(self)):
            raise Error("every limit must be a number above 0")


class Refusal(Exception):
    """An answer other than 200. Its message never holds anything that the caller sent."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        self.status, self.message, self.retry_after = status, message, retry_after


def overloaded() -> Refusal:
    return Refusal(503, "the verifier is busy; try again shortly", 1)

"""Turns a missing optional dependency into an error that says how to add it."""

from collections.abc import Iterator
from contextlib import contextmanager

from wmrs._core import Error


class MissingExtra(Error, ImportError):
    """A feature's packages are not installed."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wraps the imports that the extra `name` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"this needs `{error.name}`, which the base install leaves out; "
            f'in the wmrs checkout, run: pip install ".[{name}]"'
        ) from error

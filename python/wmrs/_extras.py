"""Turns a missing optional dependency into an error that says how to add it."""

from collections.abc import Iterator
from contextlib import contextmanager

from wmrs._core import Error


class MissingExtra(Error, ImportError):
    """A feature's packages are not installed."""


def _packages(name: str) -> list[str]:
    """What the extra `name` requires on every platform, if wmrs is installed."""
    # Imported late: it is slow to load, and only an error needs it.
    from importlib import metadata

    try:
        lines = [line.partition(";") for line in metadata.requires("wmrs") or ()]
    except metadata.PackageNotFoundError:
        return []
    return [package.strip() for package, _, when in lines if when.strip() == f"extra == '{name}'"]


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wraps the imports that the extra `name` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = (
            f"this needs `{error.name}`, which the base install leaves out; "
            f'in the wmrs checkout, run: pip install ".[{name}]"'
        )
        # Not `wmrs[name]`: an installer may look that up on an index, where it is not ours.
        if packages := " ".join(f'"{package}"' for package in _packages(name)):
            message += f"; with no checkout: pip install {packages}"
        raise MissingExtra(message) from error

"""He et al.'s recipe: a corpus's most frequent adjectives, each with its last WordNet synonyms."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from wmrs import Error

_ADJECTIVE_TYPES = "35"
_PLAIN_WORD = re.compile("[a-z]{2,}")


def _records(folder: Path, name: str) -> Iterator[list[str]]:
    try:
        lines = (folder / name).read_text("latin-1").splitlines()
    except OSError:
        raise Error(f"{folder} is not WordNet's database folder: it has no {name}") from None
    # The licence at the top is indented.
    return (line.split() for line in lines if line[:1].strip())


def _synonyms(folder: Path) -> dict[str, list[str]]:
    """For each word that is mostly an adjective, the words of its senses in WordNet's order."""
    words_of = {
        offset: [word.partition("(")[0] for word in rest[: 2 * int(count, 16) : 2]]
        for offset, _, _, count, *rest in _records(folder, "data.adj")
    }
    # WordNet's counts of tagged senses stand in for a tagger.
    lead: dict[str, int] = defaultdict(int)
    for sense, _, count in _records(folder, "cntlist.rev"):
        word, _, kind = sense.partition("%")
        lead[word] += int(count) if kind[0] in _ADJECTIVE_TYPES else -int(count)
    return {
        word: list(dict.fromkeys(it for offset in rest[-int(senses) :] for it in words_of[offset]))
        for word, _, senses, *rest in _records(folder, "index.adj")
        if lead[word] > 0
    }


def wordnet_groups(
    texts: Iterable[str], wordnet: str | os.PathLike[str], groups: int = 64, synonyms: int = 2
) -> list[list[str]]:
    """Up to `groups` groups of an adjective and `synonyms` others, which is the paper's M.

    They are easy to detect and often poor English, such as "gamey" for "high".
    """
    if groups < 1 or synonyms < 1:
        raise Error("there must be a group, and a synonym in each")
    try:
        known = _synonyms(Path(wordnet))
    except (ValueError, KeyError, IndexError):
        raise Error(f"the WordNet files in {wordnet} are damaged") from None
    counts = Counter(word for text in texts for word in re.findall(r"\w+", text) if word in known)
    found: list[list[str]] = []
    used = {"an"}
    for head, _ in counts.most_common():
        others = [it for it in known[head] if it not in used and it != head]
        others = [*filter(_PLAIN_WORD.fullmatch, others)][-synonyms:]
        if head not in used and _PLAIN_WORD.fullmatch(head) and len(others) == synonyms:
            found.append([head, *others])
            used.update(found[-1])
    if not found:
        raise Error(f"the corpus has no English adjective with {synonyms} synonyms in WordNet")
    return found[:groups]

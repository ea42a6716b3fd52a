"""Lexical keys and texts for the tests."""

import itertools
from functools import cache

from support import ROOT, SECRET
from wmrs import lexical

GROUPS = [
    ["huge", "enormous", "immense"],
    ["often", "frequently"],
    ["color/colors", "colour/colours"],
    ["truthful", "honest"],
    ["advantageous", "useful"],
]


def lexical_key(secret=SECRET, lexicon=GROUPS, **fields):
    return lexical.generate_key(lexicon, secret=secret, **{"language": "en", **fields})


def key_writing(*targets, lexicon=GROUPS, **fields):
    """The first key under which marking keeps each of `targets`."""
    fields = {"language": "en" if targets[0].isascii() else None, **fields}
    keys = (lexical_key(f"{number:064x}", lexicon, **fields) for number in itertools.count())
    return next(key for key in keys if all(lexical.mark(key, it) == it for it in targets))


@cache
def english_groups(*sections):
    """The built-in groups, as lists of members, which are lists of forms."""
    path, groups = ROOT / "rust" / "core" / "src" / "lexical" / "english-1.tsv", []
    for line in path.read_text().splitlines():
        if line.startswith("["):
            is_wanted = line[1:-1] in (sections or ("synonyms", "spellings"))
        elif "\t" in line and is_wanted:
            groups.append([member.partition(":")[0].split("/") for member in line.split("\t")])
    return groups


def sentences(words):
    return " ".join(f"It was {word} so." for word in words)

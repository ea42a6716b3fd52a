"""One test over all of a suspect's texts, and the evidence behind it."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from wmrs import Detector, Error, Key, Verdict, _core
from wmrs._display import aligned, format_p, printable
from wmrs._documents import document
from wmrs._results import Baseline

Texts = str | bytes | Iterable[str | bytes]
_BATCH_SIZE = 8 << 20
GROUPS_SHOWN = 15
TABLE_WARNING = "This table shows the key's choices: keep it as secret as the key."
TABLE_HEADER = ("Words seen", "Key's choice", "Hits", "Share of z")


@dataclass(frozen=True)
class GroupEvidence:
    words: list[str]
    counts: list[int]
    target: str | None
    """What marking writes, unless that depends on the previous word."""
    hits: int
    z: float
    """The groups' values add up to the verdict's."""


@dataclass(frozen=True)
class Evidence:
    """A lexical verdict, whose `scored` are the sites and `score` the hits among them.

    It shows the key's choices, so keep it as secret as the key until a dispute.
    """

    verdict: Verdict
    log10_floor: float
    """Of the smallest p-value that any key could give for this text."""
    groups: list[GroupEvidence]
    """Strongest first."""
    paper: dict[str, Any]
    """He et al.'s figures, for comparison only: they convict innocent text."""
    baseline_sha256: str | None
    """Of any baseline that was used. One that was chosen to fit the text can convict it."""

    @classmethod
    def of(
        cls,
        tally: _core.Tally,
        tries: int = 1,
        tau: float | None = None,
        baseline: Baseline | None = None,
    ) -> "Evidence":
        found = json.loads(tally.evidence(tries))
        groups = [GroupEvidence(**group) for group in found["groups"]]
        verdict = Verdict(**found["verdict"])
        return cls(
            verdict,
            found["log10_floor"],
            groups,
            _papers_test(verdict, groups, tau),
            baseline.sha256 if baseline else None,
        )

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Evidence":
        verdict = Verdict(**{name: fields[name] for name in Verdict.__annotations__})
        groups = [GroupEvidence(**group) for group in fields["groups"]]
        return cls(
            verdict, fields["log10_floor"], groups, fields["paper"], fields["baseline_sha256"]
        )

    def to_dict(self) -> dict[str, Any]:
        """The verdict's fields, and the others beside them."""
        fields = asdict(self)
        return {**fields.pop("verdict"), **fields}

    def findings(self) -> list[str]:
        verdict, paper = self.verdict, self.paper
        lines = [
            f"p = {format_p(verdict.log10_p)}, exact over the key; {verdict.scored:,} sites in "
            f"{len(self.groups):,} word groups allow p down to {format_p(self.log10_floor)}."
        ]
        if self.baseline_sha256:
            lines.append(
                f"This holds only if the baseline, {self.baseline_sha256[:16]}, was fixed without "
                "the key or the text; `wmrs commit --baseline` promises one."
            )
        if verdict.scored:
            lines.append(
                f"For comparison only, the paper's test, which convicts innocent text: hit rate "
                f"{paper['hit_rate']:.2f} against tau {paper['tau']:.2f}, "
                f"binomial p = {format_p(paper['binomial_log10_p'])}."
            )
        return lines

    def rows(self) -> list[tuple[str, ...]]:
        """One for each group, under `TABLE_HEADER`."""
        return [
            (
                ", ".join(map("{} {:,}".format, group.words, group.counts)),
                group.target or "by context",
                f"{group.hits:,} of {sum(group.counts):,}",
                f"{group.z:+.2f}",
            )
            for group in self.groups
        ]

    def table(self, most: int | None = None) -> list[str]:
        """The lines of a table of the `most` strongest groups."""
        rows = self.rows()
        hidden = len(rows) - len(rows[:most])
        lines = [TABLE_WARNING, *aligned([TABLE_HEADER, *rows[:most]])] if rows else []
        return [
            *map(printable, lines),
            *[f"and {hidden:,} more groups; --json has them all"][:hidden],
        ]


def check_tau(tau: float | None) -> None:
    if tau is not None and not 0 <= tau <= 1:
        raise Error("`tau` is a hit rate, from 0 to 1")


def _papers_test(
    verdict: Verdict, groups: list[GroupEvidence], tau: float | None
) -> dict[str, Any]:
    check_tau(tau)
    hits, sites = int(verdict.score), verdict.scored
    chance = sum(sum(it.counts) / len(it.words) for it in groups) / sites if sites else 0.5
    tau, hit_rate = (1 + chance) / 2 if tau is None else tau, hits / max(sites, 1)
    above = _core.binomial_log10_tail(hits, sites, chance)
    below = _core.binomial_log10_tail(sites - hits, sites, 1 - chance)
    log10_p = min(min(above, below) + math.log10(2), 0)
    return {
        "hit_rate": hit_rate,
        "tau": tau,
        "suspect": hit_rate > tau,
        "binomial_log10_p": log10_p,
    }


def _batches(texts: Texts) -> Iterator[list[Any]]:
    batch, size = [], 0
    for text in [texts] if isinstance(texts, str | bytes) else texts:
        batch.append(document(text))
        size += 64 + (len(text) if isinstance(text, str | bytes) else 0)
        if size > _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    yield batch


def _tally(test: Key | Detector, texts: Texts) -> _core.Tally:
    tally = _core.Tally((test if isinstance(test, Detector) else Detector(test))._native)
    for batch in _batches(texts):
        tally.add(_core.Documents.separate(batch))
    return tally


def evidence(test: Key | Detector, texts: Texts, *, tau: float | None = None) -> Evidence:
    """Tests one text, or many as one. `tau` is by default halfway from chance to 1."""
    counts = test._options.get("baseline") if isinstance(test, Detector) else None
    return Evidence.of(_tally(test, texts), tau=tau, baseline=counts)


def baseline(key: Key, texts: Texts) -> Baseline:
    """The word counts of unmarked texts like the marked ones, for `Detector(baseline=...)`."""
    return Baseline(_tally(key, texts).baseline(), key.lexicon_sha256)

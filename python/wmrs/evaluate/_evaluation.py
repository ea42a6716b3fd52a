"""The results of `evaluate`, as JSON, a table and a page."""

from dataclasses import asdict, dataclass
from typing import Any

from wmrs import _html
from wmrs._files import PathLike
from wmrs._plots import Curve, line_plot, linear_axis
from wmrs.evaluate._measures import Power, Quality, Share

_ATTACK_AXES = {
    "truncation": "cut off (%)",
    "word_edits": "words replaced, deleted or inserted (%)",
    "mixing": "other text around the reply (% of the whole)",
}
_FOUND = linear_axis("replies found (%)", 100)


@dataclass(frozen=True)
class Arm:
    """The replies under one key, or under none."""

    name: str
    key: dict[str, Any] | None
    """Its fields, without the secret."""
    quality: Quality
    power: Power | None
    replies: list[str]


def _curve(name: str, shares: dict[Any, Share], scale: int) -> Curve:
    return Curve(name, [scale * it for it in shares], [100 * it.rate for it in shares.values()])


@dataclass(frozen=True)
class Evaluation:
    model: str
    judge: str
    fpr: float
    sampling: dict[str, Any]
    mixed_with: str
    arms: list[Arm]
    """The first is unmarked."""

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "wmrs evaluation", "format": 1, **asdict(self)}

    def table(self) -> list[tuple[str, ...]]:
        header = ("Key", "Found", "Tokens needed", "Half cut", "20% edited", "In 90% other")
        rows: list[tuple[str, ...]] = [(*header, "Perplexity", "Repetition")]
        for arm in self.arms:
            cells = [""] * 5
            if power := arm.power:
                levels = {"truncation": 0.5, "word_edits": 0.2, "mixing": 0.9}
                cells = [str(power.found), str(power.tokens_needed or "more")]
                cells += [f"{power.survival[it][lost].rate:.0%}" for it, lost in levels.items()]
            perplexity = "" if arm.quality.perplexity is None else f"{arm.quality.perplexity:.2f}"
            if bounds := arm.quality.perplexity_interval:
                perplexity += " ({:.2f}–{:.2f})".format(*bounds)
            rows.append((arm.name, *cells, perplexity, f"{arm.quality.repetition:.1%}"))
        return rows

    def caption(self) -> str:
        unmarked = self.arms[0]
        false = sum(it.power.false_positives.flagged for it in self.arms if it.power)
        return (
            f"{len(unmarked.replies)} replies a key, of about {unmarked.quality.words:.0f} words, "
            f"at a false-positive rate of {self.fpr:g}; the keys flagged unmarked replies {false} "
            f"times. Brackets are 95% intervals. Perplexity is under {self.judge}, and the other "
            f"text is {self.mixed_with}."
        )

    def report(self, path: PathLike) -> None:
        """Writes an HTML page with the table and plots."""
        marked = [(it, it.power) for it in self.arms if it.power]
        longest = max(max(power.by_length, default=16) for _, power in marked)
        lengths = [_curve(arm.name, power.by_length, 1) for arm, power in marked]
        costs = [
            Curve(arm.name, [arm.quality.perplexity], [100 * power.found.rate])
            for arm, power in marked
            if arm.quality.perplexity
        ]
        plain = self.arms[0].quality.perplexity or 1
        perplexity = linear_axis("perplexity", max([plain, *(it.xs[0] for it in costs)]))
        header, *rows = self.table()
        sections = [
            _html.paragraph(self.caption()),
            _html.table(header, rows),
            _html.heading("Length"),
            line_plot(linear_axis("tokens", longest), _FOUND, lengths),
            _html.heading("Cost"),
            _html.paragraph("The dashed red line is the unmarked replies' perplexity."),
            line_plot(perplexity, _FOUND, [*costs, Curve("", [plain, plain], [0, 100])]),
        ]
        for attack, label in _ATTACK_AXES.items():
            curves = [
                _curve(arm.name, {0: power.found} | power.survival[attack], 100)
                for arm, power in marked
            ]
            sections.append(_html.heading(attack.replace("_", " ").capitalize()))
            sections.append(line_plot(linear_axis(label, curves[0].xs[-1]), _FOUND, curves))
        _html.write_page(path, _html.page(f"Watermarks in {self.model}", sections))

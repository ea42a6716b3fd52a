"""A scan's summary as one HTML page."""

from wmrs import _html, _plots
from wmrs._display import format_p
from wmrs._files import PathLike
from wmrs.lexical._evidence import TABLE_HEADER, TABLE_WARNING, Evidence
from wmrs.scan._summary import Summary, levels_and_counts


def write(path: PathLike, summary: Summary, fdr: float) -> None:
    levels, counts = levels_and_counts(summary.histogram().sum(axis=0))
    shares = counts / max(summary.distinct_tested, 1)
    curve = _plots.Curve("this corpus", levels.tolist(), shares.tolist())
    files = [
        (
            it["file"],
            it["documents"],
            it["flagged"],
            f"{it['flagged'] / max(it['documents'], 1):.2%}",
            it["errors"],
        )
        for it in summary.files
    ]
    strongest = [
        (
            it["id"] or "",
            it["file"],
            it["row"],
            format_p(it["log10_p"]),
            f"{it['z']:.1f}",
            it["scored"],
            it["key"],
        )
        for it in summary.strongest
    ]
    errors = [(it["file"], it["row"], it["error"]) for it in summary.first_errors]
    sections = [
        *map(_html.paragraph, summary.findings(fdr, with_table=False)),
        _html.heading("P-values against chance"),
        _html.paragraph(
            "Unmarked text stays on or under the dashed line. Marked text lifts its left end."
        ),
        _plots.rate_plot([curve], summary.distinct_tested),
        _html.heading("Files with the most flagged documents"),
        _html.table(("File", "Documents", "Flagged", "Rate", "Errors"), files),
        _html.heading("Strongest documents"),
        _html.table(("Id", "File", "Row", "p", "z", "Scored", "Key"), strongest),
    ]
    is_secret = "groups" in (pooled := summary.pooled or {})
    if is_secret:
        rows = Evidence.from_dict(pooled).rows()
        sections += [
            _html.heading("Evidence by word group"),
            _html.paragraph(TABLE_WARNING),
            _html.table(TABLE_HEADER, rows),
        ]
    if errors:
        sections += [_html.heading("First errors"), _html.table(("File", "Row", "Cause"), errors)]
    _html.write_page(path, _html.page("wmrs scan report", sections), 0o600 if is_secret else 0o666)

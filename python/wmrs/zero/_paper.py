"""The method as published: Pearson's r between two texts' matrices, cut to the shorter."""

from wmrs import Error, _core
from wmrs._documents import document
from wmrs.zero._comparison import Comparison, Status
from wmrs.zero._space import Encodes

MOST_UNITS = 5000


def paper(a: str | bytes, b: str | bytes, encoder: Encodes, threshold: float) -> Comparison:
    if not -1 <= threshold <= 1:
        raise Error("the threshold is a correlation, from -1 to 1")
    of_a, of_b = (_core.paper_units(document(it)) for it in (a, b))
    count = min(len(of_a), len(of_b))
    if count > MOST_UNITS:
        raise Error(f"the paper's matrix is over the limit of {MOST_UNITS:,} units")
    x, y = (_core.adjacency(encoder.encode(it[:count])) for it in (of_a, of_b))
    pearson = _core.pearson(x, y)
    status: Status = (
        "too_short" if pearson is None else "match" if pearson > threshold else "no_match"
    )
    shares = [count / (len(it) or 1) * (status == "match") for it in (of_a, of_b)]
    return Comparison(
        status=status,
        method="paper",
        pearson=pearson,
        coverage=max(shares),
        coverage_a=shares[0],
        coverage_b=shares[1],
        score=None,
        p_value=None,
        units=(len(of_a), len(of_b)),
        boilerplate=(0, 0),
        pairs=[(at, at, None) for at in range(count)],
        sentences=(of_a, of_b),
        matrices=(x, y),
    )

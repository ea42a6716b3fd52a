"""The bodies of requests and answers. A field that is `UNSET` is left out."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from wmrs._results import Role, Span, Status

Ids = list[Annotated[int, Meta(ge=0, lt=1 << 20)]]
MatchStatus = Literal["match", "no_match", "too_short"]


class _Request(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class TestOptions(_Request, kw_only=True):
    key: Annotated[str | None, Meta(description="A key's id; by default all are tried.")] = None
    fpr: Annotated[Annotated[float, Meta(gt=0, lt=1)] | None, Meta(description="Experts only.")] = (
        None
    )
    sign: bool = False


class DetectRequest(TestOptions, kw_only=True):
    """Give `text` or `ids`. A prompt is context, and is never scored."""

    text: str | None = None
    ids: Ids | None = None
    prompt: str | Ids | None = None
    explain: Annotated[bool, Meta(description="Experts only.")] = False


class ManyRequest(TestOptions, kw_only=True):
    """Give `texts`, or `ids` with one list for each document."""

    texts: Annotated[list[str], Meta(min_length=1)] | None = None
    ids: Annotated[list[Ids], Meta(min_length=1)] | None = None


class Token(Struct, gc=False):
    """`start` and `end` count Unicode code points, and are null for ids."""

    id: int
    start: int | None
    end: int | None
    score: float | None
    role: Role
    green: bool | None


class Progress(Struct):
    """The evidence in the first `end` characters or ids. Only the last one is the test."""

    end: int
    log10_p: float


class Verdict(Struct, gc=False):
    """Only experts get the figures from `p_value` on. Of several keys that were tried, others are
    told only one that is found."""

    status: Status
    key: str | None
    scheme: str | None
    keys_tried: int
    fpr: float
    p_value: float | UnsetType = UNSET
    log10_p: float | UnsetType = UNSET
    z: float | UnsetType = UNSET
    scored: int | UnsetType = UNSET
    score: float | UnsetType = UNSET
    p_threshold: float | UnsetType = UNSET
    tokens: list[Token] | UnsetType = UNSET
    spans: list[Span] | UnsetType = UNSET
    running: list[Progress] | UnsetType = UNSET
    signed: dict[str, Any] | UnsetType = UNSET


class Verdicts(Struct):
    results: list[Verdict]


class MarkRequest(_Request):
    text: str
    key: str | None = None


class Edit(Struct, gc=False):
    start: int
    end: int
    old: str
    new: str


class Marked(Struct):
    text: str
    key: str
    edits: list[Edit]


class CompareRequest(_Request):
    a: str
    b: str


class Comparison(Struct):
    """Experts also get the fields of `wmrs compare --json`."""

    status: MatchStatus


class CheckRequest(_Request):
    text: str


class Match(Struct):
    """Experts also get the label and the figures."""

    number: int
    registered_at: str
    is_identical: bool
    is_earlier: bool | None


class Check(Struct):
    status: MatchStatus
    matches: list[Match]


class RegisterRequest(_Request):
    text: str
    label: Annotated[str, Meta(max_length=1000)] = ""


class Registered(Struct):
    receipt: dict[str, Any]
    finds_copies: Annotated[bool, Meta(description="If not, only the same text will match.")]


class KeyInfo(Struct):
    id: str
    scheme: str


class Info(Struct):
    version: str
    role: Literal["ordinary", "expert"]
    quota: int | None
    keys: list[KeyInfo]
    limits: dict[str, int]
    public_key: Annotated[str | None, Meta(description="Of signed results, as PEM.")]
    has_registry: bool


class Problem(Struct):
    detail: str

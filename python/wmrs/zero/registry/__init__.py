"""A trusted party's record of who registered which text first. Needs the `registry` extra."""

from wmrs._extras import extra

with extra("registry"):
    from wmrs.zero.registry._audit import audit
    from wmrs.zero.registry._receipts import verify
    from wmrs.zero.registry._registry import Registry
    from wmrs.zero.registry._search import Check, Match

__all__ = ["Check", "Match", "Registry", "audit", "verify"]

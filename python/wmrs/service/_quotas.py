"""Rations verdicts, since enough of them reveal a green list bit by bit."""

import time
from collections import OrderedDict

from wmrs.service._limits import Refusal
from wmrs.service._tokens import Caller

_HOUR = 3600
_MOST_ACCOUNTS = 100_000
_NEWCOMERS = ""


class Quotas:
    """A caller may spend an hour's quota at once, and earns it back at an even rate."""

    def __init__(self, default: int) -> None:
        self._default = default
        self._full_at: OrderedDict[str, float] = OrderedDict()
        """When each account will be full again, starting with the one that was used longest ago."""

    def of(self, caller: Caller) -> int | None:
        return None if caller.quota == "unlimited" else caller.quota or self._default

    def charge(self, caller: Caller, cost: int, already: int = 0, *, is_anonymous: bool) -> None:
        """Raises the price of a request from `already` to `cost`."""
        if cost <= already or (quota := self.of(caller)) is None:
            return
        if cost > quota:
            raise Refusal(429, f"this request costs {cost:,} of a quota of {quota:,} an hour")
        now, accounts, name = time.monotonic(), self._full_at, caller.name
        while accounts and next(iter(accounts.values())) <= now:
            accounts.popitem(last=False)
        # Forgetting an account would refill it, so in a flood of addresses new ones share one.
        if is_anonymous and name not in accounts and len(accounts) >= _MOST_ACCOUNTS:
            name = _NEWCOMERS
        full_at = max(accounts.get(name, now), now) + (cost - already) * _HOUR / quota
        if (wait := full_at - now - _HOUR) > 1e-3:
            wait += already * _HOUR / quota
            raise Refusal(429, f"the quota of {quota:,} verdicts an hour is used up", wait)
        accounts[name] = full_at
        accounts.move_to_end(name)

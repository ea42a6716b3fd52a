"""Lets others check text over HTTP without the key. Needs the `service` extra, and no torch."""

from wmrs._extras import extra

with extra("service"):
    from wmrs.service._app import create_app
    from wmrs.service._limits import Limits
    from wmrs.service._tokens import Caller, add_token, list_tokens, revoke_token

__all__ = ["Caller", "Limits", "add_token", "create_app", "list_tokens", "revoke_token"]

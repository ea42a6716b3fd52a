"""RFC 3161 timestamps of the log's head, which the registry's operator cannot backdate."""

import urllib.request
from http.client import HTTPException
from pathlib import Path

import rfc3161_client as rfc3161
from cryptography import x509

from wmrs import Error
from wmrs._files import PathLike

_PATIENCE_SECONDS = 30
_MOST_REPLY_BYTES = 1 << 20


def stamped_time(
    token: bytes, message: bytes, authority: PathLike, nonce: int | None = None
) -> str:
    """The time in `token`, if it is for `message` and from the authority of this certificate."""
    try:
        roots = x509.load_pem_x509_certificates(Path(authority).read_bytes())
    except (OSError, ValueError):
        raise Error(f"{authority} does not hold the authority's certificate as PEM") from None
    try:
        reply = rfc3161.decode_timestamp_response(token)
        rfc3161.VerifierBuilder(roots=roots, nonce=nonce).build().verify_message(reply, message)
    except (rfc3161.VerificationError, ValueError) as error:
        raise Error(f"the timestamp is not valid under {authority}: {error}") from None
    return reply.tst_info.gen_time.strftime("%Y-%m-%dT%H:%M:%SZ")


def request_stamp(message: bytes, url: str, authority: PathLike) -> bytes:
    """Sends only the hash of `message`, and returns a reply that has been checked."""
    if not url.startswith(("http://", "https://")):
        raise Error("a timestamp authority's address starts with http:// or https://")
    query = rfc3161.TimestampRequestBuilder().data(message).cert_request(cert_request=True).build()
    kind = {"Content-Type": "application/timestamp-query"}
    try:
        request = urllib.request.Request(url, query.as_bytes(), kind)
        with urllib.request.urlopen(request, timeout=_PATIENCE_SECONDS) as reply:
            token: bytes = reply.read(_MOST_REPLY_BYTES)
    except (OSError, ValueError, HTTPException) as error:
        raise Error(f"the timestamp authority did not answer: {error}") from None
    stamped_time(token, message, authority, query.nonce)
    return token

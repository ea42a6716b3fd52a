"""Loads `wmrs serve` with good, bad and slow requests while keys rotate, and checks each answer."""

import random
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import transformers
import wmrs
from common import GPT2, parser, read_texts
from server import COMMAND, Server, post, serving
from wmrs import _core

ROTATION_SECONDS = 20
BAD = {
    b"{": 422,
    b'{"text": 1}': 422,
    b'{"text": "a", "ids": [1]}': 422,
    b'{"ids": [99999999]}': 422,
    b'{"text": "a", "key": "none"}': 404,
    b'{"prompt": ' + b"[" * 50_000: 422,
    b"\xff\xfe\xfd": 422,
    b" " * (9 << 20): 413,
}
HEAD = b"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def marked_texts(key: wmrs.Key, count: int) -> list[str]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(GPT2)
    words = [id for token, id in tokenizer.vocab.items() if token[0] == "Ġ" and token.isalpha()]
    marker, rng = _core.Marker(key._native), np.random.default_rng(0)
    rows = rng.choice(words, (count, 2))
    for _ in range(60):
        choices = rng.choice(words, (count, 12))
        best = marker.screen(rows, choices).argmax(1)
        rows = np.column_stack([rows, choices[np.arange(count), best]])
    return [*tokenizer.batch_decode(rows)]


class Clients:
    """Each method is one client's turn, and returns what became of it."""

    def __init__(self, server: Server, key: wmrs.Key, texts: list[str]) -> None:
        self._server, self._key, self._marked = server, key, marked_texts(key, 50)
        self._texts = [*texts, *self._marked, "\n".join(texts)[:3_000_000]]
        self._expected = [it.to_dict() for it in wmrs.Detector(key).detect_batch(self._texts)]

    def _judge(self, at: int, found: dict[str, Any]) -> str:
        return "right" if self._expected[at].items() <= found.items() else "WRONG"

    def single(self, connection: HTTPConnection, rng: random.Random) -> str:
        at = rng.randrange(len(self._texts))
        body = {"text": self._texts[at], "key": self._key.id, "sign": rng.random() < 0.1}
        status, found = post(connection, "/v1/detect", body)
        return self._judge(at, found) if status == 200 else f"WRONG {status}"

    def batch(self, connection: HTTPConnection, rng: random.Random) -> str:
        chosen = rng.sample(range(len(self._texts)), 50)
        body = {"texts": [self._texts[at] for at in chosen], "key": self._key.id}
        status, found = post(connection, "/v1/detect/batch", body)
        return (
            min(map(self._judge, chosen, found["results"])) if status == 200 else f"WRONG {status}"
        )

    def any_key(self, connection: HTTPConnection, rng: random.Random) -> str:
        body = {"text": rng.choice(self._marked), "explain": rng.random() < 0.1}
        _, found = post(connection, "/v1/detect", body)
        is_right = (found.get("status"), found.get("key")) == ("watermarked", self._key.id)
        return "right" if is_right else "WRONG"

    def bad(self, connection: HTTPConnection, rng: random.Random) -> str:
        body, expected = rng.choice([*BAD.items()])
        with closing(connection):
            return "refused" if post(connection, "/v1/detect", body)[0] == expected else "WRONG"

    def slow(self, _: HTTPConnection, rng: random.Random) -> str:
        starts = [b"", HEAD[:30], HEAD + b"Content-Length: 500000\r\n\r\n" + b" " * 200_000]
        held = [socket.create_connection(("127.0.0.1", self._server.port), 60) for _ in range(50)]
        for connection in held:
            connection.sendall(rng.choice(starts))
        for connection in held:
            with connection, suppress(ConnectionResetError):
                while connection.recv(4096):
                    pass
        return "50 cut off"

    def keep(
        self, turn: Callable[[HTTPConnection, random.Random], str], end: float
    ) -> Counter[str]:
        connection, rng, outcomes = self._server.connect(), random.Random(0), Counter[str]()
        while time.monotonic() < end:
            outcomes[f"{turn.__name__}: {turn(connection, rng)}"] += 1
            time.sleep(0.001 if turn == self.single else 0.03)
        return outcomes


def megabytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 // 10**6


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seconds", type=int, default=600)
    given, key = options.parse_args(), wmrs.Key.generate(GPT2)
    with tempfile.TemporaryDirectory() as name:
        key.save((folder := Path(name)) / "kept.toml")
        command = (*COMMAND, "-k", folder, "--read-timeout", "5")
        with serving(folder / "log", *command) as server, ThreadPoolExecutor(5) as threads:
            it, memory = Clients(server, key, read_texts(given.corpus)), []
            end, turns = time.monotonic() + given.seconds, (it.single, it.batch, it.any_key, it.bad)
            clients = [threads.submit(it.keep, turn, end) for turn in (*turns, it.slow)]
            for number in range(given.seconds // ROTATION_SECONDS):
                wmrs.Key.generate(GPT2).save(folder / f"{number}.toml")
                (folder / f"{number - 1}.toml").unlink(missing_ok=True)
                time.sleep(ROTATION_SECONDS)
                memory.append(megabytes(server.pid))
            outcomes = sum((client.result() for client in clients), Counter[str]())
        log = (folder / "log").read_text()
    print(*(f"{count:>9,} {outcome}" for outcome, count in sorted(outcomes.items())), sep="\n")
    errors = log.count('"level": "error"')
    print(f"{log.count('reloaded the keys')} reloads, {errors} errors in the log")
    print(f"MB of memory every {ROTATION_SECONDS} s:", *memory)
    sys.exit(bool(errors) or any("WRONG" in it for it in outcomes))


if __name__ == "__main__":
    main()

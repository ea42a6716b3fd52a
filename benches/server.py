"""Starts a verifier as another process. As a script, it is one with two baseline routes added."""

import http.client
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

COMMAND = (sys.executable, "-m", "wmrs", "serve", "--port", "0")
WITH_BASELINES = (sys.executable, __file__)


class Server(NamedTuple):
    port: int
    pid: int

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)


def post(connection: http.client.HTTPConnection, path: str, body: object) -> tuple[int, Any]:
    content = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
    connection.request("POST", path, content, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    return answer.status, json.loads(answer.read())


@contextmanager
def serving(log: Path, *command: str | Path) -> Iterator[Server]:
    with log.open("wb") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            while not (lines := [it for it in log.read_text().split("\n")[:-1] if '"url"' in it]):
                assert process.poll() is None, log.read_text()
                time.sleep(0.01)
            yield Server(int(json.loads(lines[0])["url"].rpartition(":")[2][:-1]), process.pid)
        finally:
            process.kill()


def main() -> None:
    import transformers
    from common import GPT2
    from peer_detectors import peer
    from pydantic import BaseModel
    from wmrs.service import _server, create_app

    app = create_app(sys.argv[1], local=True)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(GPT2)
    detector = peer("hf_lefthash", 50257)

    class Body(BaseModel):
        text: str

    @app.post("/empty")
    async def empty() -> dict[str, str]:
        return {}

    @app.post("/transformers")
    def wrapped(body: Body) -> dict[str, bool]:
        return {"watermarked": bool(detector(tokenizer(body.text).input_ids))}

    _server.log_as_json(False)
    _server.run(app, _server.listen("127.0.0.1", 0, 30), 30)


if __name__ == "__main__":
    main()

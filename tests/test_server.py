"""`wmrs serve` as a process, over real connections."""

import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn
import wmrs
from encoders import BagOfWords
from servers import head, serving, wait_for
from support import GPT2, marked_text, peer_key, run
from wmrs.service import Caller, add_token, create_app
from wmrs.zero.registry import Registry

WITHOUT_TORCH = (
    "import sys; sys.modules['torch'] = None; import wmrs.cli; sys.exit(wmrs.cli.main())"
)


def until_closed(connection):
    received = b""
    try:
        while part := connection.recv(1 << 16):
            received += part
    except ConnectionResetError:
        pass
    return received


def test_it_starts_with_a_key_alone_and_keeps_nothing(key, tmp_path):
    key.save(tmp_path / "key.toml")
    text = marked_text(key)
    arguments = "-k", tmp_path / "key.toml", "--log-requests"
    with serving(*arguments, program=("-c", WITHOUT_TORCH)) as server:
        assert server.url.startswith("http://127.0.0.1:")
        files = {path: path.read_bytes() for path in tmp_path.iterdir()}
        found = server.client.post("/v1/detect", json={"text": text, "sign": True}).json()
        assert found["log10_p"] == wmrs.Detector(key).detect(text).log10_p
        assert wmrs.signed.verify(found, tmp_path / "wmrs-signing.pem.pub", text)
        assert (tmp_path / "wmrs-signing.pem").stat().st_mode & 0o777 == 0o600
        wait_for(lambda: [it for it in server.records() if it.get("route") == "/v1/detect"])
        log = str(server.records())
        assert text[:20] not in log and key.to_dict(secret=True)["secret"] not in log
        assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}

        with server.connect() as connection:
            body = json.dumps({"text": text}).encode()
            connection.sendall(head(len(body)).replace(b"HTTP/1.1", b"HTTP/1.0") + body)
            answer = until_closed(connection)
        assert b"watermarked" in answer and b"p_value" not in answer
        port = server.url.split(":")[2].strip("/")
        assert "cannot listen" in run("serve", *arguments, "--port", port, status=1)[1]


@pytest.mark.parametrize("more", [("--host", "0.0.0.0"), ("--proxy", "127.0.0.1")])
def test_other_machines_need_tokens_or_public_mode(key_file, more):
    assert "--tokens" in run("serve", "-k", key_file, *more, status=1)[1]


def test_a_proxy_is_believed_only_when_named(key_file):
    def statuses(server):
        headers = ({"X-Forwarded-For": f"192.0.2.{it}"} for it in (1, 2, 2))
        ask = lambda it: server.client.post("/v1/detect", json={"text": ""}, headers=it)  # noqa: E731
        return [ask(it).status_code for it in headers]

    with serving("-k", key_file, "--public", "--quota", 1) as server:
        assert statuses(server) == [200, 429, 429]
    with serving("-k", key_file, "--public", "--quota", 1, "--proxy", "127.0.0.1") as server:
        assert statuses(server) == [200, 200, 429]


def test_a_proxy_that_adds_no_header_gets_no_metrics(key_file, tmp_path):
    def status(server, version, *more):
        lines = f"GET /metrics HTTP/{version}", "Host: 127.0.0.1", "Connection: close", *more
        with server.connect() as connection:
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            return int(until_closed(connection).split()[1])

    with serving("-k", key_file, "--public") as server:
        assert [status(server, "1.0"), status(server, "1.1")] == [403, 403]
    with serving("-k", key_file) as server:
        assert [status(server, "1.0"), status(server, "1.1")] == [403, 200]
    token = add_token(tmp_path / "tokens.json", Caller("prometheus", "expert"))
    with serving("-k", key_file, "--public", "--tokens", tmp_path / "tokens.json") as server:
        assert status(server, "1.0", f"Authorization: Bearer {token}") == 200


def test_slow_and_endless_requests_are_cut_off(key_file):
    with serving("-k", key_file, "--read-timeout", 1, "--max-body", 1000) as server:
        sent = {
            b"": b"",
            b"POST /v1/detect HTTP/1.1\r\nHo": b"",
            head(50): b"",
            head(50) + b'{"te': b"HTTP/1.1 408",
            head(10**9): b"HTTP/1.1 413",
            b"GET / HTTP/1.1\r\nX: " + b"a" * 70_000: b"",
        }
        connections = [server.connect() for _ in sent]
        for connection, start in zip(connections, sent, strict=True):
            connection.sendall(start)
        assert server.client.post("/v1/detect", json={"text": "a"}).status_code == 200
        assert [until_closed(it)[:12] for it in connections] == [*sent.values()]
        assert server.client.post("/v1/detect", json={"text": "a" * 5_000_000}).status_code == 413
        assert not [it for it in server.records() if it["level"] == "error"]


def test_a_rotation_drops_no_request(key, tmp_path):
    key.save(tmp_path / "a.toml")
    text, done = marked_text(key), threading.Event()
    with serving("-k", tmp_path) as server, ThreadPoolExecutor(3) as threads:
        ask = lambda: server.client.post("/v1/detect", json={"text": text}).json()  # noqa: E731

        def keep_asking():
            return {(it["status"], it["key"]) for it in iter(lambda: done.is_set() or ask(), True)}

        askers = [threads.submit(keep_asking) for _ in range(3)]
        try:
            wmrs.Key.generate(GPT2).save(tmp_path / "b.toml")
            wait_for(lambda: ask()["keys_tried"] == 2)
            (tmp_path / "b.toml").unlink()
            wait_for(lambda: ask()["keys_tried"] == 1)
        finally:
            done.set()
        assert [it.result() for it in askers] == [{("watermarked", key.id)}] * 3


def test_a_shutdown_fails_readiness_and_finishes_its_requests(key_file):
    with serving("-k", key_file, "--drain", 2) as server, server.connect() as connection:
        body = b'{"text": "a"}'
        connection.sendall(head(len(body)) + body[:4])
        assert server.client.get("/readyz").status_code == 200
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: server.client.get("/readyz").status_code == 503)

        def is_closed():
            try:
                server.connect().close()
            except ConnectionRefusedError:
                return True

        wait_for(is_closed)
        connection.sendall(body[4:])
        assert b"too_short" in until_closed(connection)
        assert server.process.wait(30) == 0


def test_schemathesis_finds_no_failure_and_no_answer_off_the_schema(key, tmp_path):
    token = add_token(tmp_path / "tokens.json", Caller("analyst", "expert", "unlimited"))
    app = create_app(
        [key, peer_key(), wmrs.lexical.generate_key()],
        tokens=tmp_path / "tokens.json",
        signing_key=tmp_path / "signing.pem",
        registry=Registry.create(tmp_path / "works.db", encoder=BagOfWords()),
    )
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
        command = [
            sys.executable,
            "-c",
            "from schemathesis.cli import schemathesis; schemathesis()",
        ]
        command += ["run", f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json"]
        command += ["-H", f"Authorization: Bearer {token}", "-c", checks, "-n", "40", "--seed", "1"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        server.should_exit = True
        thread.join()
    assert done.returncode == 0, done.stdout
    assert "Tested: 12" in done.stdout, done.stdout

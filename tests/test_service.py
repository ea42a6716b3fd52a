"""The verifier as an app: its answers, who gets which, and its limits."""

import asyncio
import json
import logging
import shutil
import threading

import httpx
import pytest
import wmrs
from encoders import BagOfWords, essay, reworded
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient
from servers import wait_for
from support import GPT2, PARAGRAPH, ROOT, marked_ids, marked_text, peer_key, plain_text, run
from wmrs import _core, lexical, signed
from wmrs.scan import scan
from wmrs.service import Caller, Limits, _quotas, add_token, create_app, revoke_token
from wmrs.service._limits import Refusal
from wmrs.zero import registry

FIGURES = {"p_value", "log10_p", "z", "scored", "score"}
CANARY = "Zanzibar-canary"


def local(keys, **options):
    app = create_app(keys, local=True, **options)
    return TestClient(app, "http://localhost:8000", client=("127.0.0.1", 5000))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def answer(client, path="/v1/detect", status=200, headers=None, **body):
    response = client.post(path, json=body, headers=headers)
    assert response.status_code == status, response.text
    return response.json()


def of_library(found):
    return {name: found[name] for name in ("status", *FIGURES)}


@pytest.fixture(scope="module")
def other_key():
    return wmrs.Key.generate(GPT2)


@pytest.fixture(scope="module")
def text(key):
    return marked_text(key)


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens.json"
    callers = Caller("reader"), Caller("analyst", "expert", "unlimited")
    return path, *(bearer(add_token(path, caller)) for caller in callers)


@pytest.mark.parametrize("scheme", _core.SCHEMES)
def test_every_scheme_answers_as_the_library_does(scheme, tmp_path):
    fields = {"device": "cpu"} if wmrs.peers.uses_torch_generator(scheme) else {}
    key = wmrs.Key.generate(None if scheme == "lexical" else GPT2, scheme=scheme, **fields)
    client, detector = local(key), wmrs.Detector(key)
    texts = [PARAGRAPH, "", "Café 😀 " + plain_text(300) + " big, huge and quick", PARAGRAPH[40:]]
    assert [of_library(answer(client, text=it)) for it in texts] == [
        detector.detect(it).to_dict() for it in texts
    ]
    batch = answer(client, "/v1/detect/batch", texts=texts)["results"]
    assert [*map(of_library, batch)] == [it.to_dict() for it in detector.detect_batch(texts)]

    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": it}) for it in texts))
    pooled = of_library(scan(key, tmp_path / "in.jsonl", pool=True).pooled)
    assert of_library(answer(client, "/v1/detect/pool", texts=texts)) == pytest.approx(pooled)

    explained, expected = answer(client, text=texts[2], explain=True), detector.explain(texts[2])
    assert [it["score"] for it in explained["tokens"]] == [it.score for it in expected.tokens]
    assert explained["running"][-1] == {"end": len(texts[2]), "log10_p": explained["log10_p"]}
    if scheme != "lexical":
        ids = detector.tokenize(PARAGRAPH)
        found = answer(client, ids=ids[9:], prompt=ids[:9])
        assert of_library(found) == detector.detect(ids[9:], prompt=ids[:9]).to_dict()


def test_all_keys_are_tried_and_paid_for(key, other_key, text):
    client = local([other_key, lexical.generate_key(), key, peer_key()])
    alone, among = answer(client, text=text, key=key.id), answer(client, text=text, explain=True)
    assert (among["key"], among["keys_tried"], alone["keys_tried"]) == (key.id, 3, 1)
    assert among["p_value"] == pytest.approx(3 * alone["p_value"])
    [span] = wmrs.Detector(key).explain(text).spans
    assert [it["p_value"] for it in among["spans"]] == [pytest.approx(3 * span.p_value)]
    assert answer(client, "/v1/detect/pool", texts=[text] * 2)["p_value"] == among["p_value"]
    assert answer(client, ids=marked_ids(key, 60))["key"] == key.id
    answer(client, status=404, text=text, key="unknown")


def test_an_expert_chooses_the_threshold(key):
    client, short = local(key), marked_text(key, 10)
    assert answer(client, text=short)["status"] == "too_short"
    assert answer(client, text=short, fpr=0.01)["status"] == "watermarked"
    assert answer(client, text=short)["fpr"] == 1e-5


def test_an_ordinary_caller_gets_the_verdict_alone(key, other_key, text, tokens, tmp_path):
    path, reader, analyst = tokens
    keys = [key, other_key, lexical.generate_key()]
    client = TestClient(create_app(keys, tokens=path, public=True, signing_key=tmp_path / "s.pem"))
    for headers in (reader, None):
        found = answer(client, headers=headers, text=text, sign=True)
        assert (found["status"], found["key"]) == ("watermarked", key.id)
        assert not FIGURES & {*found, *found["signed"]}
        missed = answer(client, headers=headers, text=PARAGRAPH, sign=True)
        assert (missed["status"], missed["key"], missed["signed"]["key"]) == (
            "not_detected",
            None,
            None,
        )
        [row] = answer(client, "/v1/detect/batch", headers=headers, texts=[text])["results"]
        assert not FIGURES & {*row, *answer(client, "/v1/detect/pool", 200, headers, texts=[text])}
        answer(client, status=403, headers=headers, text=text, fpr=0.5)
        answer(client, status=403, headers=headers, text=text, explain=True)
        answer(client, "/v1/detect/batch", 403, headers, texts=[text], fpr=0.5)
        answer(client, "/v1/mark", 403, headers, text=text)
    assert set(answer(client, headers=analyst, text=text)) >= FIGURES
    assert client.get("/metrics", headers=reader).status_code == 403
    metrics = client.get("/metrics", headers=analyst).text
    assert 'wmrs_verdicts_total{status="watermarked"} 7.0' in metrics
    assert 'wmrs_requests_total{route="/v1/detect",status="403"} 4.0' in metrics


def test_tokens_are_needed_hashed_and_revocable(key, tokens):
    path, reader, analyst = tokens
    assert reader["Authorization"][12:] not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    client = TestClient(create_app(key, tokens=path))
    status = lambda headers: client.get("/v1/info", headers=headers).status_code  # noqa: E731
    assert [*map(status, (None, bearer("wmrs_x"), bearer(""), reader))] == [401, 401, 401, 200]
    assert client.get("/healthz").status_code == client.get("/").status_code == 200
    revoke_token(path, "reader")
    wait_for(lambda: status(reader) == 401)
    assert status(analyst) == 200
    path.unlink()
    wait_for(lambda: status(analyst) == 401)


def test_the_token_command(tmp_path):
    path = tmp_path / "tokens.json"
    token, _ = run("token", "add", path, "desk", "--quota", 5)
    assert "desk  ordinary  5" in run("token", "list", path)[0]
    assert "has a token" in run("token", "add", path, "desk", status=1)[1]
    assert "only an expert" in run("token", "add", path, "x", "--quota", "unlimited", status=1)[1]
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    client = TestClient(create_app(peer_key(), tokens=path))
    assert client.get("/v1/info", headers=bearer(token.strip())).json()["quota"] == 5
    run("token", "revoke", path, "desk")
    assert "has no token" in run("token", "revoke", path, "desk", status=1)[1]


def test_quotas_count_verdicts_for_each_caller(key, tokens):
    path, reader, analyst = tokens
    app = create_app(key, tokens=path, public=True, limits=Limits(quota=5))
    at = lambda address: TestClient(app, client=(address, 1))  # noqa: E731
    client = at("192.0.2.1")
    answer(client, "/v1/detect/batch", texts=["a"] * 4)
    answer(client, text="a")
    refused = client.post("/v1/detect", json={"text": "a"}, headers={"X-Forwarded-For": "::2"})
    assert refused.status_code == 429
    assert 700 < int(refused.headers["Retry-After"]) <= 720
    answer(client, "/v1/detect/batch", 200, reader, texts=["a"] * 5)
    answer(client, "/v1/detect/batch", 200, analyst, texts=["a"] * 50)
    assert "costs 6" in answer(at("192.0.2.2"), "/v1/detect/batch", 429, texts=["a"] * 6)["detail"]
    assert "costs 6" in answer(at("192.0.2.3"), status=429, text="a " * 100_000)["detail"]
    answer(at("2001:db8::1"), "/v1/detect/batch", texts=["a"] * 5)
    answer(at("2001:db8:0:ff::2"), status=429, text="a")


def test_a_quota_comes_back_and_its_table_is_bounded(monkeypatch):
    now, quotas = [0.0], _quotas.Quotas(2)
    monkeypatch.setattr(_quotas, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(_quotas, "_MOST_ACCOUNTS", 3)

    def is_served(name):
        try:
            quotas.charge(Caller(name), 1, is_anonymous=True)
        except Refusal:
            return False
        return True

    assert [*map(is_served, "aaabcdefb")] == [1, 1, 0, 1, 1, 1, 1, 0, 1]
    now[0] = 1801
    assert [*map(is_served, "aa")] == [1, 0]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example:8000", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.other.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_a_local_server_refuses_other_sites_and_proxies(headers):
    client = local(peer_key())
    answer(client, status=403, headers=headers, ids=[1])
    assert client.get("/v1/info", headers=headers).status_code == 403
    answer(client, headers={"Origin": "http://localhost:8000"}, ids=[1])
    answer(client, headers={"Host": "[::1]:8000"}, ids=[1])
    answer(TestClient(client.app, "http://localhost", client=("192.0.2.1", 1)), status=403, ids=[1])


def test_it_mounts_in_another_app_with_that_apps_login(key, text):
    async def login(request):
        return Caller("staff", "expert") if request.cookies.get("user") == "staff" else None

    host = FastAPI()
    host.mount("/open", create_app(key, trusted_origins=["https://app.example"]))
    host.mount("/staff", create_app(key, authenticate=login))
    client = TestClient(host, "http://localhost", client=("127.0.0.1", 1))
    assert not FIGURES & set(answer(client, "/open/v1/detect", text=text))
    answer(client, "/open/v1/detect", 200, {"Origin": "https://app.example"}, text=text)
    answer(client, "/staff/v1/detect", 401, text=text)
    assert "z" in answer(client, "/staff/v1/detect", 200, {"Cookie": "user=staff"}, text=text)
    assert "page.js" in client.get("/open").text
    assert client.get("/open/openapi.json").json()["servers"] == [{"url": "/open"}]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"text": "CANARY"', 422, "not valid JSON"),
        ('{"text": ["CANARY"]}', 422, "at `text`"),
        ('{"CANARY": 1}', 422, "unknown field"),
        ('{"text": "CANARY", "ids": [1]}', 422, "either"),
        ("{}", 422, "either"),
        ('{"ids": [1, "CANARY"]}', 422, "ids[1]"),
        ('{"ids": [1, -1]}', 422, "ids[1]"),
        ('{"ids": [1, true]}', 422, "ids[1]"),
        ('{"ids": [1, 60000]}', 422, "vocabulary"),
        ('{"ids": [1], "prompt": "CANARY"}', 422, "prompt"),
        ('{"text": "CANARY \\ud800"}', 422, "not valid JSON"),
        ('{"text": "a", "key": "CANARY"}', 404, "no key"),
        ('{"text": "CANARY", "sign": true}', 422, "no signing key"),
        ('{"text": "CANARY", "fpr": 1}', 422, "fpr"),
        pytest.param('{"ids": ' + "[" * 9000, 422, "ids[0]", id="nested"),
        pytest.param('{"text": "' + "CANARY " * 2000 + '"}', 413, "limit", id="large"),
        pytest.param('{"explain": true, "text": "' + "a" * 101 + '"}', 413, "100", id="explained"),
    ],
)
def test_bad_requests_get_a_cause_and_are_never_quoted(key, body, status, cause, caplog):
    caplog.set_level(logging.DEBUG, "wmrs")
    client = local(key, limits=Limits(body_bytes=10_000, explained=100))
    content = body.replace("CANARY", CANARY).encode()
    for sent in (content, iter([content[:5], content[5:]])):
        response = client.post(
            f"/v1/detect?q={CANARY}", content=sent, headers={"Content-Type": "application/json"}
        )
        assert (response.status_code, cause in response.text) == (status, True), response.text
        own = [vars(it) for it in caplog.records if it.name.startswith("wmrs")]
        assert own and CANARY not in response.text + str(own)


def test_bodies_as_other_tools_send_them(key, text):
    client, body = local(key, limits=Limits(batch=2, pool=3)), json.dumps({"text": text})
    for encoding in ("utf-8-sig", "utf-16"):
        headers = {"Content-Type": "Application/JSON; charset=utf-8"}
        response = client.post("/v1/detect", content=body.encode(encoding), headers=headers)
        assert response.json() == answer(client, text=text)
    assert client.post("/v1/detect", content=b'"\xe9"', headers=headers).status_code == 422
    plain = client.post("/v1/detect", content=body, headers={"Content-Type": "text/plain"})
    assert plain.status_code == 415
    answer(client, "/v1/detect/batch", 413, texts=["a"] * 3)
    answer(client, "/v1/detect/pool", 413, texts=["a"] * 4)
    assert "document 1" in answer(client, "/v1/detect/batch", 422, ids=[[1], [60000]])["detail"]


def test_a_failure_is_logged_without_its_message(key, caplog):
    def login(_):
        raise ValueError(CANARY)

    found = answer(TestClient(create_app(key, authenticate=login)), status=500, text="a")
    assert caplog.records[0].fields["error"] == "ValueError"
    assert CANARY not in str([found, *map(vars, caplog.records)])


def test_large_work_neither_stalls_small_work_nor_queues_without_bound(key, monkeypatch):
    release, mark = threading.Event(), lexical.Marker.mark
    monkeypatch.setattr(lexical.Marker, "mark", lambda *it: release.wait(60) and mark(*it))
    limits = Limits(waiting=8, held_bytes=7 << 20)
    app = create_app([key, lexical.generate_key()], local=True, limits=limits)

    async def scenario():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        post = lambda path, size: client.post(path, json={"text": "word " * size})  # noqa: E731
        held = [asyncio.create_task(post("/v1/mark", 400_000)) for _ in range(2)]
        while "wmrs_busy_requests 2.0" not in (await client.get("/metrics")).text:
            await asyncio.sleep(0.01)
        others = [("/v1/mark", 400_000), ("/v1/detect", 800_000), ("/v1/detect", 50_000)]
        statuses = [(await post(*it)).status_code for it in [*others, ("/v1/detect", 9)]]
        release.set()
        statuses += [(await it).status_code for it in held]
        return [*statuses, (await post("/v1/detect", 800_000)).status_code]

    assert asyncio.run(scenario()) == [503, 503, 200, 200, 200, 200, 200]


def test_too_many_documents_are_refused_before_they_are_built(key):
    client = local(key, limits=Limits(batch=5, pool=5))
    for body in ({"ids": [[]] * 99 + ["not ids"]}, {"texts": ["\\"] * 99 + [0]}):
        answer(client, "/v1/detect/pool", 413, **body)
    answer(client, "/v1/detect/pool", texts=['[["\\' * 99] * 5)


def test_a_hosts_refusal_is_passed_on(key):
    def refuse(_):
        raise HTTPException(401, "log in first", {"WWW-Authenticate": "Basic"})

    found = TestClient(create_app(key, authenticate=refuse)).get("/v1/info")
    assert (found.status_code, found.headers["www-authenticate"]) == (401, "Basic")
    with pytest.raises(wmrs.Error, match="at least 1"):
        Caller("banned", quota=0)


@pytest.mark.parametrize("mode", ["public", "public with tokens", "mounted"])
def test_being_local_grants_nothing_where_anyone_may_call(mode, key, text, tokens, tmp_path):
    """A proxy that adds no header makes every caller look like this one."""
    options = {"public": mode != "mounted", "tokens": tokens[0] if "tokens" in mode else None}
    works = registry.Registry.create(tmp_path / "works.db", encoder=BagOfWords())
    app = create_app([key, lexical.generate_key()], registry=works, **options)
    client = TestClient(app, "http://127.0.0.1:8000", client=("127.0.0.1", 5000))
    info = client.get("/v1/info").json()
    assert (info["role"], info["quota"]) == ("ordinary", Limits().quota)
    assert not FIGURES & set(answer(client, text=text))
    for path in ("/metrics", "/v1/registry/receipts/1"):
        assert client.get(path).status_code == 403
    answer(client, status=403, text=text, explain=True)
    answer(client, status=403, text=text, fpr=0.5)
    answer(client, "/v1/mark", 403, text=text)
    answer(client, "/v1/registry/works", 401, text=essay(1))
    answer(client, "/v1/detect/batch", 429, texts=["a"] * Limits().quota)


def test_a_pooled_result_is_not_that_of_its_list_of_hashes(key, tmp_path):
    client = local(key, signing_key=tmp_path / "s.pem")
    found = answer(client, "/v1/detect/pool", texts=["a", "b"], sign=True)
    hashes = "".join(f"{wmrs.signed.content_sha256(it)}\n" for it in "ab")
    with pytest.raises(wmrs.Error, match="not the text"):
        wmrs.signed.verify(found, tmp_path / "s.pem.pub", hashes, "any other")


def test_marking_equals_the_librarys():
    key, text = lexical.generate_key(), "It is a huge, immense and enormous task, maybe or perhaps."
    found = answer(local([peer_key(), key]), "/v1/mark", text=text)
    assert text != found["text"] == lexical.mark(key, text)
    assert found["edits"] == [it._asdict() for it in lexical.Marker(key).edits(text)]
    answer(local(peer_key()), "/v1/mark", 404, text=text)


def test_keys_rotate_and_a_broken_one_changes_nothing(key, other_key, text, tmp_path):
    (folder := tmp_path / "keys").mkdir()
    other_key.save(folder / "old.toml")
    key.save(tmp_path / "new.toml")
    with local(folder) as client:
        is_stale = lambda: client.get("/readyz").json()["stale"]  # noqa: E731
        shutil.copy(tmp_path / "new.toml", folder)
        wait_for(is_stale)
        assert answer(client, text=text)["key"] == other_key.id
        shutil.copy(tmp_path / "new.tokenizer.json", folder)
        wait_for(lambda: not is_stale())
        assert answer(client, text=text)["status"] == "watermarked"
        (folder / "old.toml").unlink()
        wait_for(lambda: answer(client, text=text)["keys_tried"] == 1)


def test_a_signed_result_verifies_offline_and_no_field_can_change(key, text, tmp_path):
    public, lines = tmp_path / "s.pem.pub", text.replace(" ", "\n", 2)
    client = local(key, signing_key=tmp_path / "s.pem")
    whole = answer(client, text=lines, sign=True)
    facts = signed.verify(whole, public, lines)
    assert (facts["status"], facts["key"], facts["scheme"]) == ("watermarked", key.id, "greenlist")
    assert client.get("/v1/info").json()["public_key"] == public.read_text()
    for name in [*whole["signed"], "added"]:
        with pytest.raises(wmrs.Error):
            signed.verify(whole["signed"] | {name: "00"}, public)
    with pytest.raises(wmrs.Error, match="not the text"):
        signed.verify(whole, public, lines + ".")
    signed.Signer(tmp_path / "other.pem")
    with pytest.raises(wmrs.Error, match="not signed with this key"):
        signed.verify(whole, tmp_path / "other.pem.pub")

    (tmp_path / "r.json").write_text(json.dumps(whole["signed"], indent=2), "utf-16")
    (tmp_path / "t.txt").write_text(lines + "\n", "utf-8-sig", newline="\r\n")
    out, _ = run(
        "verify", tmp_path / "r.json", "--public-key", public, "--text", tmp_path / "t.txt"
    )
    assert "but for line ends" in json.loads(out)["text_checked"]

    pooled = answer(client, "/v1/detect/pool", texts=["a", text], sign=True)
    assert signed.verify(pooled, public, "a", text)["pooled"] == 2
    rows = answer(client, "/v1/detect/batch", ids=[[1, 2], [3]], sign=True)["results"]
    assert signed.verify(rows[0], public, "[1, 2]")["text_checked"] == "identical"


def test_stored_results_and_token_files_of_format_1_open():
    formats = ROOT / "tests" / "formats"
    result = json.loads((formats / "result-1.json").read_text())
    assert signed.verify(result, formats / "result-1.pub", PARAGRAPH)["status"] == "not_detected"
    assert wmrs.service.list_tokens(formats / "tokens-1.json") == [Caller("desk", "expert", 5)]


def test_the_registrys_routes(tokens, tmp_path, recwarn):
    path, reader, analyst = tokens
    works = registry.Registry.create(tmp_path / "works.db", encoder=BagOfWords())
    limits = Limits(work_characters=9000)
    client = TestClient(
        create_app(peer_key(), tokens=path, public=True, registry=works, limits=limits)
    )
    work, copy = essay(1), reworded(essay(1))
    answer(client, "/v1/registry/works", 401, text=work)
    receipt = answer(client, "/v1/registry/works", 200, reader, text=work, label=CANARY)["receipt"]
    assert registry.verify(receipt, tmp_path / "works.db.pub", text=work)["label"] == CANARY

    found = answer(client, "/v1/registry/check", text=copy)
    assert (found["status"], found["matches"][0]["number"]) == ("match", 1)
    assert CANARY not in str(found) and "score" not in str(found)
    assert (
        answer(client, "/v1/registry/check", 200, analyst, text=copy) == works.check(copy).to_dict()
    )
    assert answer(client, "/v1/compare", a=work, b=essay(2)) == {"status": "no_match"}
    assert answer(client, "/v1/compare", 200, analyst, a=work, b=copy)["coverage"] > 0.9

    again = lambda number, who: client.get(f"/v1/registry/receipts/{number}", headers=who)  # noqa: E731
    assert again(1, analyst).json() == receipt
    assert [again(*it).status_code for it in [(1, reader), (2, analyst), ("x", analyst)]] == [
        403,
        404,
        404,
    ]
    assert client.get("/v1/registry/head").json() == works.head()
    answer(client, "/v1/registry/check", 413, text="a" * 9001)
    assert CANARY not in str(
        answer(client, "/v1/registry/works", 422, reader, text=" ", label=CANARY)
    )
    short = answer(client, "/v1/registry/works", 200, reader, text="Short.", label=CANARY)
    assert not short["finds_copies"]
    assert CANARY not in str([it.message for it in recwarn])

"""The registry: its log against RFC 9162, its secrecy, and what survives damage and crashes."""

import hashlib
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import wmrs
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from encoders import BagOfWords, essay, reworded, sentences
from support import PARAGRAPH, ROOT, run
from test_zero import OTHER, REWRITE
from wmrs.cli import main
from wmrs.zero.registry import Registry, _merkle, audit, verify


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Nine works. Making an RSA key is slow, so the tests copy it."""
    path = tmp_path_factory.mktemp("registry") / "works.db"
    with Registry.create(path, encoder=BagOfWords()) as registry:
        receipts = [registry.add(essay(seed), f"work {seed}") for seed in range(1, 10)]
    return path, receipts


@pytest.fixture
def path(template, tmp_path):
    shutil.copytree(template[0].parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "works.db"


def opened(path, **options):
    return Registry(path, **{"encoder": BagOfWords(), **options})


def change(path, script):
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript(script)


def tree_hash(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    k = 2 ** ((len(leaves) - 1).bit_length() - 1)
    return hashlib.sha256(b"\1" + tree_hash(leaves[:k]) + tree_hash(leaves[k:])).digest()


def rfc_path(m, leaves):
    if len(leaves) == 1:
        return []
    k = 2 ** ((len(leaves) - 1).bit_length() - 1)
    if m < k:
        return [*rfc_path(m, leaves[:k]), tree_hash(leaves[k:])]
    return [*rfc_path(m - k, leaves[k:]), tree_hash(leaves[:k])]


def rfc_subproof(m, leaves, is_whole):
    if m == len(leaves):
        return [] if is_whole else [tree_hash(leaves)]
    k = 2 ** ((len(leaves) - 1).bit_length() - 1)
    if m <= k:
        return [*rfc_subproof(m, leaves[:k], is_whole), tree_hash(leaves[k:])]
    return [*rfc_subproof(m - k, leaves[k:], False), tree_hash(leaves[:k])]


def test_the_log_is_that_of_rfc_9162():
    leaves, nodes = [], {}
    node = lambda level, index: nodes[_merkle.position(level, index)]  # noqa: E731
    for size in range(1, 36):
        leaves.append(b"leaf %d" % size)
        tree = _merkle.Frontier(size - 1, node)
        nodes.update(tree.append(leaves[-1]))
        assert [*nodes] == [*range(len(nodes))] and (root := tree.root()) == tree_hash(leaves)
        for at, leaf in enumerate(leaves):
            assert (proof := _merkle.inclusion_proof(node, at, size)) == rfc_path(at, leaves)
            assert [
                it for it in range(size + 1) if _merkle.is_included(leaf, it, size, proof, root)
            ] == [at]
            old_root = tree_hash(leaves[: at + 1])
            assert (proof := _merkle.consistency_proof(node, at + 1, size)) == rfc_subproof(
                at + 1, leaves, True
            )
            assert _merkle.is_consistent(at + 1, old_root, size, proof, root)
            assert not _merkle.is_consistent(
                at + 1, tree_hash([b"x", *leaves[1 : at + 1]]), size, proof, root
            )


def test_a_check_says_which_was_registered_earlier(path):
    registry, copy = opened(path), reworded(essay(3))
    [match] = registry.check(copy).matches
    assert (match.number, match.label, match.coverage, match.is_earlier) == (3, "work 3", 1, None)
    assert match.pearson > 0.7 and not match.is_identical
    later = opened(path).add(copy, "the copy")["entry"]["time"]
    first, second = registry.check(copy).matches
    assert first.is_earlier and first.registered_at < second.registered_at == later
    assert [(it.is_identical, it.is_earlier) for it in registry.check(essay(3)).matches] == [
        (True, False),
        (False, False),
    ]
    texts = [
        essay(99),
        registry.fingerprinter(" ".join(sentences(1)[:5] + sentences(8)[9:14])),
        "Hi.",
    ]
    found = [
        (it.status, [match.number for match in it.matches]) for it in registry.check_all(texts)
    ]
    assert found == [("no_match", []), ("match", [1, 8]), ("too_short", [])]


def test_adding_again_changes_nothing_and_short_texts_match_whole(path):
    registry = opened(path)
    assert registry.add(essay(2).replace(" ", "\n"), "work 2")["entry"]["number"] == 2
    with pytest.warns(UserWarning, match="only the same text will match"):
        receipts = [registry.add(text, "mine") for text in (essay(2), "A motto.")]
    assert [it["entry"]["number"] for it in receipts] == [10, 11]
    assert [it.number for it in registry.check("A  motto.\n").matches] == [11] and len(
        registry
    ) == 11


def test_what_many_works_share_is_boilerplate_but_copies_do_not_make_it_so(path):
    registry, footer = opened(path), essay(77, 6)
    list(registry.add_all((f"page {it}", f"{essay(100 + it)} {footer}") for it in range(6)))
    list(registry.add_all((f"copy {it}", reworded(essay(1), it)) for it in range(8)))
    found = registry.check(f"{footer} {essay(200)}")
    assert (found.status, found.boilerplate) == ("no_match", 6)
    [match] = registry.check(f"{footer} {reworded(essay(102))}").matches
    assert match.label == "page 2" and match.pearson > 0.7
    assert len(registry.check(essay(1)).matches) == 9


@pytest.mark.parametrize("block_bytes", [1, 2000, 1 << 20])
def test_a_single_check_keeps_nothing_and_finds_the_same(path, monkeypatch, block_bytes):
    monkeypatch.setattr("wmrs.zero.registry._search._BYTES_AT_ONCE", block_bytes)
    registry, footer = opened(path), essay(77, 6)
    registry.add("A motto.", warn=False)
    list(registry.add_all((f"page {it}", f"{essay(100 + it)} {footer}") for it in range(6)))
    texts = [essay(1), essay(99), "A motto.", "Hi.", f"{footer} {reworded(essay(105))}"]
    found = [registry.check(it, once=True) for it in texts]
    assert len(registry._index) == 0
    assert found == [*registry.check_all(texts)]
    assert [[it.number for it in each.matches] for each in found] == [[1], [], [10], [], [16]]


def test_editions_and_short_works_do_not_upset_that(path):
    registry, book = opened(path), sentences(50, 60)
    list(registry.add_all((f"edition {it}", " ".join(book[it:])) for it in range(6)))
    assert len(registry.check(" ".join(book[20:40] + sentences(51, 10))).matches) == 6
    list(registry.add_all((f"thief {it}", f"{essay(1)} {essay(60 + it, 25)}") for it in range(6)))
    assert len(registry.check(essay(1)).matches) == 7
    assert [it.label for it in registry.check(f"{essay(1)} {essay(70)}").matches] == ["work 1"]
    list(registry.add_all((f"note {it}", f"{essay(80 + it, 5)} {essay(79, 6)}") for it in range(8)))
    assert registry.check(f"{essay(71)} {essay(79, 6)}").status == "no_match"


def test_the_file_holds_no_text_label_or_sketch(path):
    text, content = opened(path).fingerprinter(essay(1)), path.read_bytes()
    digest = text.text_sha256
    for secret in (
        essay(1)[:30],
        "work 1",
        digest,
        bytes.fromhex(digest),
        text.sketches[:16],
        text.matrix[:30],
    ):
        assert (secret if isinstance(secret, bytes) else secret.encode()) not in content
    assert all(it.stat().st_mode & 0o077 == 0 for it in (path, path.with_name("works.db.key")))


def leaves_of(value, trail=()):
    if isinstance(value, dict | list):
        for name in value if isinstance(value, dict) else range(len(value)):
            yield from leaves_of(value[name], (*trail, name))
    else:
        yield trail


def test_a_receipt_verifies_offline_and_no_field_can_change(path, tmp_path):
    pem = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption(),
    )
    (tmp_path / "me.pem").write_bytes((author := Ed25519PrivateKey.generate()).private_bytes(*pem))
    receipt, public = opened(path).add(essay(50), "mine", author=tmp_path / "me.pem"), f"{path}.pub"
    path.unlink()
    facts = verify(receipt, public, text=essay(50).encode("utf-16"))
    assert (facts["number"], facts["label"]) == (10, "mine")
    assert facts["author_key"] == author.public_key().public_bytes_raw().hex()
    with pytest.raises(wmrs.Error, match="not the text"):
        verify(receipt, public, text=essay(51))
    for *trail, last in leaves_of(receipt):
        for new in (
            lambda old: old + 1 if isinstance(old, int) else old[:-1] + "01"[old[-1] == "0"],
            lambda _: None,
        ):
            holder = changed = json.loads(json.dumps(receipt))
            for name in trail:
                holder = holder[name]
            holder[last] = new(holder[last])
            with pytest.raises(wmrs.Error):
                verify(changed, public)


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        (
            "UPDATE entries SET leaf = replace(leaf, 'e\":\"2', 'e\":\"1') WHERE number = 4",
            "entry 4",
        ),
        ("UPDATE sketches SET sealed = randomblob(668) WHERE number = 4", "entry 4 has a changed"),
        ("UPDATE entries SET details = x'00' WHERE number = 4", "entry 4 has a changed"),
        ("DELETE FROM sketches WHERE number = 4", "entry 4 has a changed or missing"),
        (
            "DELETE FROM entries WHERE number = 4; DELETE FROM sketches WHERE number = 4",
            "4 to 4 have been removed",
        ),
        (
            "DELETE FROM entries WHERE number = 9; DELETE FROM sketches WHERE number = 9",
            "not the signed one",
        ),
        (
            "UPDATE entries SET number = -number WHERE number IN (4, 5);"
            "UPDATE entries SET number = 9 + number WHERE number < 0",
            "moved there from place 5",
        ),
        (
            "UPDATE entries SET tag = CAST(hex(tag) AS BLOB) WHERE number = 4",
            "entry 4 has a changed",
        ),
        ("UPDATE entries SET tag = CAST(tag AS TEXT) WHERE number = 4", None),
        ("UPDATE nodes SET hash = zeroblob(32) WHERE position = 6", "entry 4"),
    ],
)
def test_the_audit_finds_and_a_check_refuses_damage(path, script, fault):
    assert audit(path)["faults"] == []
    change(path, script)
    assert (fault or "type of some `tag`") in audit(path)["faults"][0]
    if fault is None:
        return
    with pytest.raises(wmrs.Error, match="damaged"):
        list(opened(path).check_all(map(essay, range(1, 10))))


def test_only_a_witness_shows_an_older_copy_or_a_rewritten_log(path, template, tmp_path):
    old, public = shutil.copy(path, tmp_path / "old.db"), f"{path}.pub"
    receipt = opened(path).add(essay(50))
    assert (
        audit(path, witnesses=[receipt, *template[1]])["faults"]
        == audit(old, public)["faults"]
        == []
    )
    assert "does not go on" in audit(old, public, witnesses=[receipt])["faults"][0]
    verify(template[1][2], public, later_head=opened(path).head(since=3))
    (fork := opened(old, key=f"{path}.key")).add(essay(51))
    fork.add(essay(52))
    assert "does not go on" in audit(old, public, witnesses=[receipt])["faults"][0]
    with pytest.raises(wmrs.Error, match="does not go on"):
        verify(receipt, public, later_head=fork.head(since=10))


def test_wrong_keys_encoders_and_files(path, template, tmp_path):
    other = tmp_path / "other.db"
    stranger = Registry.create(other, passphrase="open", encoder=BagOfWords())
    assert len(opened(other, passphrase="open")) == 0 == stranger.check(essay(1)).works
    (tmp_path / "junk").write_text("junk" * 999)
    for call, cause in [
        (lambda: opened(other, passphrase="shut"), "passphrase"),
        (lambda: opened(other, key=f"{path}.key"), "is not the private key of"),
        (lambda: opened(path, key=f"{path}.pub"), "not a private key"),
        (lambda: opened(path, encoder=BagOfWords(1)).check(essay(1)), "another encoder"),
        (lambda: opened(path).add(stranger.fingerprinter(essay(1))), "not made by this registry"),
        (lambda: opened(tmp_path / "junk"), "not a registry"),
        (lambda: opened(tmp_path / "none"), "there is no registry"),
        (lambda: opened(path).add(" \n"), "is empty"),
        (lambda: opened(path).receipt(10), "no entry 10"),
        (lambda: Registry.create(path, encoder=BagOfWords()), "never overwritten"),
        (lambda: verify(template[1][0], f"{other}.pub"), "not signed by"),
        (lambda: audit(path, f"{other}.pub"), "not this key's"),
    ]:
        with pytest.raises(wmrs.Error, match=cause):
            call()


WRITER = """
import json, sys
from encoders import BagOfWords, essay
from wmrs.zero.registry import Registry
registry = Registry(sys.argv[1], encoder=BagOfWords())
for at in range(10**6):
    print(json.dumps(registry.add(essay(f"{sys.argv[2]} {at}", 5))), flush=True)
"""


def test_no_acknowledged_work_is_lost_to_kills_among_writers(path):
    rng, lines = random.Random(0), []

    def write_until_killed(name):
        for round in range(4):
            command = [sys.executable, "-c", WRITER, path, f"{name} {round}"]
            with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE) as writer:
                lines.append(writer.stdout.readline())
                time.sleep(rng.uniform(0, 0.1))
                writer.kill()
                lines.extend(it for it in writer.stdout if it.endswith(b"\n"))

    threads = [threading.Thread(target=write_until_killed, args=[name]) for name in "abc"]
    [it.start() for it in threads]
    [it.join() for it in threads]
    receipts, registry = [*map(json.loads, lines)], opened(path)
    assert len({it["entry"]["number"] for it in receipts}) == len(receipts) >= 12
    assert all(registry.receipt(it["entry"]["number"])["entry"] == it["entry"] for it in receipts)
    assert audit(path, witnesses=receipts)["faults"] == []


@pytest.fixture
def authority(tmp_path):
    """OpenSSL as a timestamp authority on loopback: its address and its root certificate."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")

    def openssl(command):
        return subprocess.run(
            ["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True
        ).stdout

    new = "req -x509 -newkey rsa:2048 -nodes -days 2"
    openssl(f"{new} -subj /CN=root -keyout root.key -out root.pem")
    openssl(f"{new} -subj /CN=other -keyout other.key -out other.pem")
    usage = "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:false"
    openssl(
        f"{new} -subj /CN=tsa -keyout tsa.key -out tsa.pem -CA root.pem -CAkey root.key {usage}"
    )
    settings = "serial=serial signer_digest=sha256 default_policy=1.2.3.4 "
    settings += "digests=sha256,sha512 ess_cert_id_alg=sha256"
    (tmp_path / "tsa.cnf").write_text(
        "\n".join(["[tsa]", "default_tsa=own", "[own]", *settings.split()])
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (tmp_path / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                openssl("ts -reply -config tsa.cnf -queryfile query -signer tsa.pem -inkey tsa.key")
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", tmp_path / "root.pem"
        server.shutdown()


def test_timestamps(path, authority):
    (url, root), registry, public = authority, opened(path), f"{path}.pub"
    with pytest.raises(wmrs.Error, match="not valid under"):
        registry.timestamp(url, root.with_name("other.pem"))
    stamped, later = registry.timestamp(url, root), registry.add(essay(50))
    assert (
        verify(registry.receipt(4), public, authority=root)["timestamped_at"]
        == stamped["timestamped_at"]
    )
    assert audit(path, authority=root)["faults"] == []
    with pytest.raises(wmrs.Error, match="no timestamp"):
        verify(later, public, authority=root)
    registry.timestamp(url, root)
    swapped = registry.receipt(10)
    swapped["timestamp"]["token"] = registry.receipt(4)["timestamp"]["token"]
    with pytest.raises(wmrs.Error, match="not valid under"):
        verify(swapped, public, authority=root)


def test_the_commands(tmp_path, capsys):
    def call(*arguments):
        assert main(["registry", *map(str, arguments)]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    path, works, suspect, receipts = (tmp_path / it for it in ("r.db", "w.csv", "s.txt", "r.jsonl"))
    works.write_text(f'id;text\r\n7;"{PARAGRAPH}"\r\nbread;"{OTHER}"\r\n', "utf-8-sig")
    suspect.write_text(REWRITE)
    call("init", path)
    receipts.write_text(call("add", path, works))
    found = json.loads(call("check", path, suspect, "--json"))
    [match] = found["matches"]
    assert (found["id"], match["label"]) == (str(suspect), "7")
    assert match["expected_by_chance"] == 2 * match["p_value"]
    assert "entry 2, bread: identical" in call("check", path, works)
    out, _ = run("registry", "verify", receipts, "--public-key", f"{path}.pub")
    assert [json.loads(it)["label"] for it in out.splitlines()] == ["7", "bread"]
    assert json.loads(call("receipt", path, 2))["head"] == json.loads(call("head", path))
    assert "All 2 entries" in call("audit", path, "--against", receipts)
    change(path, "DELETE FROM entries WHERE number = 1")
    assert "removed" in run("registry", "audit", path, status=1)[0]


def test_the_stored_registry_and_receipt_of_format_1(tmp_path):
    for stored in (ROOT / "tests" / "formats").glob("registry-1*"):
        shutil.copy(stored, tmp_path)
    path, receipt = (
        tmp_path / "registry-1.db",
        json.loads((tmp_path / "registry-1.json").read_text()),
    )
    assert verify(receipt, f"{path}.pub", text=essay(2))["label"] == "work 2"
    registry = opened(path)
    assert [it.label for it in registry.check(reworded(essay(2))).matches] == ["work 2"]
    assert registry.add(essay(4))["entry"]["number"] == 4
    assert audit(path, witnesses=[receipt])["faults"] == []

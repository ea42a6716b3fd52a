"""The verifier's page, in Chromium."""

import json
import shutil

import pytest
import wmrs
from playwright.sync_api import expect, sync_playwright
from servers import serving
from support import PARAGRAPH, marked_text
from wmrs.service import Caller, add_token

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
MARKUP = "😀 <img src=x onerror=\"document.title='run'\"></div><script>alert(1)</script> &amp; "
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def server(key_file):
    with serving("-k", key_file) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """On a phone's screen. It must make no outside request, and raise no error."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("request", lambda it: "//127.0.0.1:" in it.url or faults.append(it.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.goto(server.url)
    yield page
    page.close()
    assert not faults


def test_by_keyboard_with_markup_that_stays_text(page, key, key_file):
    text = MARKUP + PARAGRAPH + marked_text(key, 80)
    page.keyboard.press("Tab")
    page.keyboard.insert_text(text)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#headline")).to_have_text("Watermark found")
    expect(page.locator("#headline")).to_be_focused()
    expect(page.locator("#does-not-show")).to_contain_text("does not show who")

    explanation = wmrs.Detector(key).explain(text)
    assert page.locator("#tokens").text_content() == text
    assert page.locator("#tokens :not(span)").count() == 0 and page.title() != "run"
    [span] = explanation.spans
    assert "".join(page.locator(".passage").all_text_contents()) == text[span.start : span.end]
    green = "".join(it.text for it in explanation.tokens if it.green and it.counted)
    assert "".join(page.locator("#tokens .green").all_text_contents()).endswith(green[8:])
    line_of = "it => getComputedStyle(it).textDecorationLine"
    lines = [page.locator(f"#tokens .{it}").first.evaluate(line_of) for it in ("green", "red")]
    assert lines == ["underline", "none"]
    assert len(page.locator("polyline").get_attribute("points").split()) > 20
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    result = json.loads(download.value.path().read_text())
    public = key_file.parent / "wmrs-signing.pem.pub"
    assert wmrs.signed.verify(result, public, text)["text_checked"] == "identical"

    page.fill("#text", "Another text")
    expect(page.locator("#result")).to_be_hidden()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dropped_file(page, encoding):
    content = list(f"Café\r\n{PARAGRAPH}".encode(encoding))
    make = (
        "it => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(it)], 'a')); "
    )
    transfer = page.evaluate_handle(make + "return d }", content)
    page.dispatch_event("#text", "drop", {"dataTransfer": transfer})
    expect(page.locator("#headline")).to_have_text("No watermark found")
    expect(page.locator("#text")).to_have_value(f"Café\n{PARAGRAPH}")


def test_a_file_that_is_not_text(page):
    page.set_input_files("#file", {"name": "a.pdf", "mimeType": "a/b", "buffer": b"%PDF-1.7\n"})
    expect(page.get_by_role("alert")).to_contain_text("not plain text")


def test_an_ordinary_token_sees_the_verdict_alone(page, key, key_file, tmp_path):
    token = add_token(tmp_path / "tokens.json", Caller("reader", quota=1))
    with serving("-k", key_file, "--tokens", tmp_path / "tokens.json") as guarded:
        page.goto(guarded.url)
        expect(page.get_by_role("alert")).to_contain_text("needs an access token")
        page.get_by_label("Token, if").fill(token)
        page.get_by_label("Paste the text").fill(marked_text(key))
        page.get_by_role("button", name="Check").click()
        expect(page.locator("#headline")).to_have_text("Watermark found")
        expect(page.locator("#detail")).to_be_hidden()
        page.get_by_role("button", name="Check").click()
        expect(page.get_by_role("alert")).to_contain_text("quota")


def test_another_sites_page_gets_nothing(page, server):
    elsewhere = "http://127.0.0.1:1/"
    page.route(elsewhere, lambda route: route.fulfill(body="<p>Hi</p>", content_type="text/html"))
    page.goto(elsewhere)
    post = "([url, more]) => fetch(url, {method: 'POST', body: '{\"text\": \"\"}', ...more})"
    before = server.client.get("/metrics").text
    for more in ({"mode": "no-cors"}, {"headers": {"Content-Type": "application/json"}}):
        read = f"{post}.then(it => it.text(), () => '')"
        assert page.evaluate(read, [f"{server.url}v1/detect", more]) == ""
    verdicts = lambda metrics: [it for it in metrics.split("\n") if "verdicts_total" in it]  # noqa: E731
    assert verdicts(server.client.get("/metrics").text) == verdicts(before)

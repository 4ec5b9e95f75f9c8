import asyncio
import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from libretranslatepy import LibreTranslateAPI
from starlette.exceptions import HTTPException

from rattan import RattanError
from rattan.serving import batcher
from tests.helpers import train

LANGUAGES = {"source": "en", "target": "vi"}
BAG = "Where is my bag?"


@contextmanager
def serving(*arguments):
    command = [
        sys.executable,
        "-m",
        "rattan",
        "serve",
        *arguments,
        "--port",
        "0",
        "--precision",
        "float32",
    ]
    with subprocess.Popen(
        [*command, "--threads", "2"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield re.search(r"http://127.0.0.1:\d+", process.stderr.readline())[0]
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def address(model_folder, corpus, tmp_path_factory):
    backwards = tmp_path_factory.mktemp("served") / "backwards"
    train({role: files[::-1] for role, files in corpus.items()}, backwards)
    with serving(model_folder, backwards) as address:
        yield address


def ask(url, body=None, **headers):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = build_opener(ProxyHandler({})).open(
            Request(url, data, {"Content-Type": "application/json"} | headers)
        )
    except HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def test_a_published_client_works(address, model, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = LibreTranslateAPI(f"{address}/")
    assert [client.translate(BAG, "en", "vi")] == model.translate([BAG])
    assert client.detect("Túi của tôi ở đâu?")[0]["language"] == "vi"
    assert client.languages()[0] == {"code": "en", "name": "English", "targets": ["vi"]}


def test_a_form_is_utf8_whether_or_not_it_is_percent_encoded(address):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for text in ("{Zürich}".encode(), b"%7BZ%C3%BCrich%7D"):
        answer = ask(f"{address}/translate", b"source=en&target=vi&q=" + text, **form)
        assert answer == (200, {"translatedText": "{Zürich}"})
    assert ask(f"{address}/translate", b"source=en&target=vi&q=Z\xfcrich", **form)[0] == 400


def test_lists_lines_html_detection_and_alternatives(address, model):
    [text], url = model.translate([BAG]), f"{address}/translate"
    _, answer = ask(url, {"q": [f"{BAG}\n\n{BAG}", ""], "source": "auto", "target": "vi-VN"})
    assert answer["translatedText"] == [f"{text}\n\n{text}", ""]
    assert [one["language"] for one in answer["detectedLanguage"]] == ["en", "en"]
    assert ask(url, LANGUAGES | {"q": f"<p>{BAG}</p>", "format": "html"})[1] == {
        "translatedText": f"<p>{text}</p>"
    }
    _, answer = ask(url, LANGUAGES | {"q": BAG, "alternatives": 2})
    assert [answer["translatedText"], *answer["alternatives"]] == [
        one.text for one in model.alternatives([BAG], 3, beam_width=3)[0]
    ]
    assert ask(f"{address}/health") == (200, {"status": "ok"})
    assert "/translate" in ask(f"{address}/openapi.json")[1]["paths"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{broken", 400),
        (b"[1]", 400),
        (LANGUAGES, 400),
        (LANGUAGES | {"q": [1]}, 400),
        (LANGUAGES | {"q": "\ud800"}, 400),
        (LANGUAGES | {"q": "a", "target": "fr"}, 400),
        (LANGUAGES | {"q": "a", "alternatives": 99}, 400),
        (LANGUAGES | {"q": "a" * 100_001}, 413),
        (b" " * 1_000_001, 413),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_request_gets_an_error_and_the_next_succeeds(address, body, status):
    found, answer = ask(f"{address}/translate", body)
    assert (found, list(answer)) == (status, ["error"])
    assert ask(f"{address}/translate", LANGUAGES | {"q": BAG})[0] == 200


def test_concurrent_clients_each_get_their_own_answers(address, model, unseen):
    lines = [entry.english for entry in unseen] * 3
    with ThreadPoolExecutor(32) as pool:
        answers = pool.map(
            lambda line: ask(f"{address}/translate", LANGUAGES | {"q": line})[1], lines
        )
        assert [answer["translatedText"] for answer in answers] == model.translate(lines)


def test_waiting_requests_share_a_batch_but_not_a_fault_and_have_a_limit(monkeypatch):
    monkeypatch.setattr(batcher, "MOST_WAITING_REQUESTS", 3)
    calls = []

    def work(lines, _):
        calls.append((lines, threading.get_ident()))
        if "bad" in lines:
            raise RattanError("bad")
        return [line.upper() for line in lines]

    async def clients(queue):
        return await asyncio.gather(
            *(queue.run(0, work, [line]) for line in ("a", "bad", "c", "d")), return_exceptions=True
        )

    first, bad, third, refused = asyncio.run(clients(batcher.Batcher(workers=1)))
    assert (sorted(calls[0][0]), first, third) == (["a", "bad", "c"], ["A"], ["C"])
    assert calls[0][1] != threading.get_ident()
    assert (type(bad), type(refused), refused.status_code) == (RattanError, HTTPException, 429)


def test_keys_and_hosts(address, model_folder, command, monkeypatch):
    monkeypatch.delenv("RATTAN_API_KEY", raising=False)
    assert command("serve", model_folder, "--host", "0.0.0.0").is_one_line_error("--api-key")
    assert ask(f"{address}/translate", LANGUAGES | {"q": BAG}, Host="other.example")[0] == 403
    with serving(model_folder, "--api-key", "sésame") as locked:
        keys = [{}, {"api_key": "wrong"}, {"api_key": "sésame"}]
        assert [ask(f"{locked}/translate", LANGUAGES | {"q": BAG} | key)[0] for key in keys] == [
            403,
            403,
            200,
        ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page(model_folder, model, corpus, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    pytest.importorskip("en_core_web_sm")
    train(corpus, tmp_path / "tree", preset="dependency", num_layers=1)
    with serving(model_folder, tmp_path / "tree") as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", "--disable-component-update"],
        ).new_page(viewport={"width": 375, "height": 700})
        asked, faults = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        page.fill("#text", BAG)
        plain, tree = page.locator("section").first, page.locator("section").last
        expect(plain.locator(".translation")).to_have_text(
            model.translate([BAG])[0], timeout=30_000
        )
        expect(plain.locator("li").first).to_be_visible()
        expect(tree.locator("svg path").first).to_be_attached(timeout=30_000)
        plain.locator("button").first.focus()
        page.keyboard.press("ArrowRight")
        shown = plain.locator("span.token").evaluate_all(
            "all => all.map(one => +one.style.getPropertyValue('--weight'))"
        )
        assert shown == pytest.approx(model.attention(BAG).weights[1], abs=1e-4)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.fill("#text", 'My <img src="x" onerror="boom()"> bag')
        expect(plain.locator(".translation")).to_contain_text('<img src="x"')
        assert not page.locator("img").count()
        page.goto(f"{address}/docs")
        expect(page.locator("h2").first).to_have_text("POST /translate")
    assert not faults
    assert all(url.startswith(address) for url in asked)

"""The routes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Template
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rattan.display import printable
from rattan.errors import RattanError
from rattan.serving import messages
from rattan.serving.batcher import Batcher
from rattan.serving.messages import Detected, Explained, Explaining, Text, Translated, Translating
from rattan.serving.models import Catalogue, Served, detect
from rattan.serving.requests import read_request
from rattan.text.markup import html_fragment

_PAGE = Path(__file__).parent / "page"
_ONLY_FROM_HERE = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"
}
_BODIES = ("application/json", "application/x-www-form-urlencoded", "multipart/form-data")


def create_app(models: Sequence[Served], api_key: str | None = None) -> FastAPI:
    # FastAPI's own pages of docs load their scripts from elsewhere.
    app = FastAPI(title="Rattan", summary="LibreTranslate's API", docs_url=None, redoc_url=None)
    catalogue, batcher = Catalogue(models), Batcher(models[0].translator.machine.workers)
    if api_key:
        # Without a key, any page that the user has open could use the models.
        app.add_middleware(
            CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"]
        )
    for kind in (HTTPException, RattanError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _failure)

    @app.post("/translate", response_model_exclude_none=True, **_documented(Translating))
    async def translate(request: Request) -> Translated:
        """Translate a text, or each of a list. Line breaks are kept."""
        asked = await read_request(request, Translating, api_key)
        model, detected = catalogue.choose(asked.texts, asked.source, asked.target, asked.model)
        split = _as_html if asked.format == "html" else _as_lines
        texts, n = [split(text) for text in asked.texts], 1 + asked.alternatives
        lines = [line for own, _ in texts for line in own]
        if len(lines) > messages.MOST_LINES:
            raise HTTPException(413, f"a request may have {messages.MOST_LINES:,} lines or blocks")
        found = await batcher.run((model, n), partial(model.translate, n), lines)
        ranks = [iter([translations[rank] for translations in found]) for rank in range(n)]
        versions = [[*dict.fromkeys(map(join, ranks))] for _, join in texts]
        is_list = isinstance(asked.q, list)
        best, others = [one[0] for one in versions], [one[1:] for one in versions]
        return Translated(
            translated_text=best if is_list else best[0],
            detected=[detected] * len(best) if detected and is_list else detected,
            alternatives=(others if is_list else others[0]) if asked.alternatives else None,
        )

    @app.post("/detect", **_documented(Text))
    async def detect_language(request: Request) -> list[Detected]:
        """Which of the server's languages a text is in, the likeliest first."""
        asked = await read_request(request, Text, api_key)
        return detect(asked.texts, [language.code for language in catalogue.languages()])

    @app.post("/explain", **_documented(Explaining))
    async def explain(request: Request) -> Explained:
        """For each sentence of a short text, the model's attention and its tree."""
        asked = await read_request(request, Explaining, api_key)
        if len(text := "\n".join(asked.texts)) > messages.MOST_CHARACTERS_TO_EXPLAIN:
            raise HTTPException(
                413,
                f"attention is shown for up to {messages.MOST_CHARACTERS_TO_EXPLAIN:,} characters",
            )
        model = catalogue.named(asked.model)
        lines = await batcher.run((model, "explain"), model.explain, text.split("\n"))
        return Explained(sentences=[sentence for line in lines for sentence in line])

    @app.api_route("/languages", methods=["POST"], include_in_schema=False)
    @app.get("/languages")
    async def languages() -> list[messages.Language]:
        """Each language, with those that it is translated to."""
        return catalogue.languages()

    @app.get("/models")
    async def list_models() -> list[messages.Model]:
        """The models that are served."""
        return [model.describe() for model in models]

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the models are loaded, however long the queue."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers=_ONLY_FROM_HERE)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        template = Template((_PAGE / "docs.html").read_text("utf-8"), autoescape=True)
        return HTMLResponse(template.render(app.openapi()), headers=_ONLY_FROM_HERE)

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


Split = tuple[list[str], Callable[[Iterator[str]], str]]
"""Lines, and a function that takes as many translations and joins them."""


def _as_lines(text: str) -> Split:
    lines = text.split("\n")
    return lines, lambda translations: "\n".join(next(translations) for _ in lines)


def _as_html(text: str) -> Split:
    fragment = html_fragment(text)
    return fragment.lines, fragment.translated


def _documented(kind: type[Text]) -> dict[str, Any]:
    """FastAPI cannot work out a body that may be either JSON or a form."""
    content = {name: {"schema": kind.model_json_schema()} for name in _BODIES}
    failures = {status: {"model": messages.Failure} for status in (400, 403, 413, 429)}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": failures,
    }


async def _failure(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RattanError | ClientDisconnect):
        return JSONResponse({"error": printable(str(error))}, 400)
    return JSONResponse({"error": "the server failed; its log says why"}, 500)

"""Reading a request, as JSON or as a form, within the limits and with the right key."""

import ipaddress
import json
import secrets
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from rattan.serving.messages import MOST_BYTES, MOST_CHARACTERS, Text

SomeText = TypeVar("SomeText", bound=Text)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


async def read_request(request: Request, kind: type[SomeText], api_key: str | None) -> SomeText:
    # A page elsewhere can point its own name at this machine, but cannot hide that name.
    if not (api_key or is_loopback(request.url.hostname)):
        raise HTTPException(403, "without an API key, this server answers only as localhost")
    fields = {name: value for name, value in (await _fields(request)).items() if value is not None}
    given = str(fields.get("api_key", "")).encode(errors="replace")
    if api_key and not secrets.compare_digest(given, api_key.encode()):
        raise HTTPException(403, "invalid API key" if given else "this server needs an api_key")
    try:
        message = kind.model_validate(
            {name: value for name, value in fields.items() if value != "" or name == "q"}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise HTTPException(
            400, f"invalid request: {problem['loc'][0]}: {problem['msg']}"
        ) from None
    if sum(map(len, message.texts)) > MOST_CHARACTERS:
        raise HTTPException(413, f"a request may have {MOST_CHARACTERS:,} characters of text")
    return message


async def _fields(request: Request) -> dict[str, Any]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BYTES:
            raise HTTPException(413, f"a request may have {MOST_BYTES:,} bytes")
    if "json" in request.headers.get("content-type", "") or body.startswith(b"{"):
        try:
            return {**json.loads(body)}
        except (ValueError, TypeError, RecursionError):
            raise HTTPException(400, "invalid request: the body is not a JSON object") from None

    if "multipart" not in request.headers.get("content-type", ""):
        # Starlette would read what is not percent-encoded, as from `curl -d`, as Latin-1.
        try:
            body = urlencode(parse_qsl(body.decode(), True, errors="strict")).encode()
        except UnicodeDecodeError:
            raise HTTPException(400, "invalid request: the form is not UTF-8") from None

    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, replay).form(max_files=0) as form:
        texts = form.getlist("q")
        return {**request.query_params, **form, **({"q": texts} if len(texts) > 1 else {})}

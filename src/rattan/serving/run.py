"""`rattan.serve`: from model folders to a running server."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvicorn

from rattan.display import Display
from rattan.errors import RattanError
from rattan.files import StrPath
from rattan.search.loading import load
from rattan.serving.app import create_app
from rattan.serving.batcher import ON_ALL_CORES
from rattan.serving.models import Served
from rattan.serving.requests import is_loopback
from rattan.settings.schema import SearchSettings
from rattan.text.languages import likelihoods


def serve(
    folders: StrPath | Sequence[StrPath],
    *,
    host: str = "127.0.0.1",
    port: int = 5000,
    api_key: str | None = None,
    **options: Any,
) -> None:
    """Answer requests until interrupted. The options are those of `load`, and search settings."""
    if not (api_key or is_loopback(host)):
        raise RattanError(
            f"other machines could reach {host}: set RATTAN_API_KEY, or give --api-key"
        )
    search = {name: options.pop(name) for name in SearchSettings.model_fields if name in options}
    paths = [
        Path(one) for one in ([folders] if isinstance(folders, str | os.PathLike) else folders)
    ]

    def ready(name: str, path: Path) -> Served:
        model = Served(name, load(path, **options), search)
        # It also finds a bad setting, or a tree model without a parser, before any client does.
        model.translate(1, ["Hello, world."])
        return model

    models = list(ON_ALL_CORES.map(ready, _names(paths), paths))
    likelihoods([""])
    is_version_6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_version_6 else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise RattanError(
            f"cannot listen on {host}, port {port}: {error}; choose another --port"
        ) from error
    # Or the second half of each answer would wait 40 ms for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"http://{f'[{host}]' if is_version_6 else host}:{listener.getsockname()[1]}"
    Display().say(f"Serving {', '.join(model.name for model in models)} at {address}")
    # No log of requests, whose addresses can hold a user's text and the key.
    config = uvicorn.Config(create_app(models, api_key), log_level="warning", access_log=False)
    with listener:
        uvicorn.Server(config).run([listener])


def _names(paths: Sequence[Path]) -> list[str]:
    names = [path.resolve().name for path in paths]
    return [
        f"{name}-{place}" if names.count(name) > 1 else name
        for place, name in enumerate(names, start=1)
    ]

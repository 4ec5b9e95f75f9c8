"""The server under one client and under 64, beside `rattan translate` on a file."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.rivals import Job
from benchmarks.translate_speed import trained_model
from rattan import load, score
from rattan.formats.lines import read_lines
from rattan.system.process import claim_process

_CLIENTS = ((1, 10), (64, 60))
"""How many, and for how many seconds"""


def serving_table(job: Job, kept: Path) -> Iterator[str]:
    folder, lines = trained_model("rnn", job, kept), list(read_lines(job.corpus / "tst2013.en"))
    # With malloc tuned, as in the server, or the server's share would be too high.
    claim_process()
    model, start = load(folder), time.perf_counter()
    expected = model.translate(lines)
    on_file = len(lines) / (time.perf_counter() - start)
    yield f"On a file, without start-up: {on_file:.0f} lines/s.\n"
    yield "| Clients | Requests/s | Share of that | Failed | Mixed up | BLEU against file | MB |"
    yield "|---" * 7 + "|"
    command = [sys.executable, "-m", "rattan", "serve", folder, "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)$", server.stderr.readline())[0])
            for clients, seconds in _CLIENTS:
                answers, memory, rate = asyncio.run(_load(server, port, lines, clients, seconds))
                good = [(place, text) for place, text in answers if text is not None]
                mixed = sum(not text.endswith(f"{{line{place}}}") for place, text in good)
                texts = [re.sub(r" ?\{line\d+\}", "", text) for _, text in good]
                bleu = score(texts, [[expected[place] for place, _ in good]]).bleu
                yield (
                    f"| {clients} | {rate:.0f} | {rate / on_file:.0%} | {len(answers) - len(good)} "
                    f"| {mixed} | {bleu:.0f} | {', '.join(memory)} |"
                )
        finally:
            server.terminate()


async def _load(
    server: psutil.Process, port: int, lines: list[str], clients: int, seconds: int
) -> tuple[list[tuple[int, str | None]], list[str], float]:
    """Each request ends in a line that comes back as it is, and so shows whose answer it is."""
    places, answers, start = cycle(range(len(lines))), [], time.perf_counter()

    async def client() -> None:
        # Plain sockets, since an HTTP library would take a third of one of the server's cores.
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() - start < seconds:
            place = next(places)
            body = json.dumps(
                {"q": f"{lines[place]}\n{{line{place}}}", "source": "en", "target": "vi"}
            )
            head = f"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            writer.write(f"{head}Content-Type: application/json\r\n\r\n{body}".encode())
            length = re.findall(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            answers.append(
                (place, json.loads(await reader.readexactly(int(length[0]))).get("translatedText"))
            )
        writer.close()

    running, memory = asyncio.gather(*(client() for _ in range(clients))), []
    for _ in range(4):
        await asyncio.sleep(seconds / 4)
        memory.append(f"{server.memory_info().rss / 1e6:.0f}")
    await running
    return answers, memory, len(answers) / (time.perf_counter() - start)

"""Times concurrent generation: `bitlens serve` over HTTP, beside the peers' llama-batched-bench.

Every engine gets the same number of sequences, prompt length and reply length. The figure is all
reply tokens a second once every prompt is done. The peers neither sample nor serve.
"""

import http.client
import json
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from .engines import Contender, Figures, Turn, Work, run_command

CLIENTS = 8


def token_times(port: int, work: Work, seed: int) -> list[float]:
    """When each chunk of one greedy, streamed reply arrives."""
    prompt = random.Random(seed).choices(range(1000, 30_000), k=work.prompt)
    body = {"prompt": prompt, "max_tokens": work.generated, "temperature": 0}
    body |= {"ignore_eos": True, "stream": True}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body))
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"the server answered {response.status}: {response.read().decode()}")
        return [time.monotonic() for line in response if line.startswith(b"data: {")]


def bitlens(binary: Path, work: Work) -> Contender:
    """Counts the chunks, of a token or more each, that come after every reply has begun."""
    # Random weights repeat themselves, which lookup would turn into a lead that means nothing.
    flags = ["--port", 0, "-t", work.threads, "--parallel", CLIENTS, "--draft", "none"]
    command = [str(word) for word in (binary, "serve", work.model, *flags)]

    def run(_: Turn) -> Figures:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr is not None
                greeting = server.stderr.readline()
                if not (port := re.search(r":(\d+)/v1", greeting)):
                    raise RuntimeError(f"{' '.join(command)} failed:\n{greeting}")
                with ThreadPoolExecutor(CLIENTS) as pool:
                    client = partial(token_times, int(port[1]), work)
                    replies = list(pool.map(client, range(CLIENTS)))
            finally:
                server.terminate()
        # The chunks of one step arrive together, so the clock starts just after one.
        start = max(times[0] for times in replies) + 0.01
        later = [moment for times in replies for moment in times if moment > start]
        return {"generation": len(later) / (max(later) - start)}

    return run


def batched_bench(folder: Path, work: Work, *flags: str) -> Contender:
    """The S_TG column of either peer."""
    command = [folder / "llama-batched-bench", "-m", work.model, "-t", work.threads, "-c", 2048]
    sizes = ["-npp", work.prompt, "-ntg", work.generated, "-npl", CLIENTS]

    def run(_: Turn) -> Figures:
        done = run_command(*command, *sizes, *flags)
        row = re.findall(rf"\|\s+{work.prompt} \|.*", done.stdout + done.stderr)[-1]
        return {"generation": float(row.split("|")[8])}

    return run

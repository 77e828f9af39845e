"""Times concurrent generation: `bitlens serve` over HTTP, beside peers' llama-batched-bench.

Every engine gets the same number of sequences, prompt length and reply length. The figure is all
reply tokens a second once every prompt is done. The peers neither sample nor serve.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROMPT_TOKENS = 8
REPLY_TOKENS = 32
PEER_FLAGS = {
    "ik": ("ik", []),
    "ik -rtr": ("ik", ["-rtr"]),
    "llama.cpp": ("llama_cpp", ["-fa", "on"]),
}


def token_times(port: int, seed: int, temperature: float) -> list[float]:
    """When each chunk of one streamed reply arrives."""
    prompt = random.Random(seed).choices(range(1000, 100_000), k=PROMPT_TOKENS)
    body = {"prompt": prompt, "max_tokens": REPLY_TOKENS, "temperature": temperature}
    body |= {"seed": seed, "ignore_eos": True, "stream": True}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/completions", json.dumps(body))
    return [time.monotonic() for line in connection.getresponse() if line.startswith(b"data: {")]


def time_bitlens(options: argparse.Namespace, temperature: float) -> float:
    """Counts the chunks, of a token or more each, that come after every reply has begun."""
    command = [options.bitlens, "serve", options.model, "--port", 0, "-t", options.threads]
    command += ["--parallel", options.clients]
    with subprocess.Popen(
        [str(word) for word in command], stderr=subprocess.PIPE, text=True
    ) as server:
        assert server.stderr is not None
        port = int(re.findall(r":(\d+)/v1", server.stderr.readline())[0])
        with ThreadPoolExecutor(options.clients) as pool:
            replies = list(
                pool.map(lambda seed: token_times(port, seed, temperature), range(options.clients))
            )
        server.terminate()
    # The chunks of one step arrive together, so the clock starts just after one.
    start = max(times[0] for times in replies) + 0.01
    later = [moment for times in replies for moment in times if moment > start]
    return len(later) / (max(later) - start)


def time_peer(folder: Path, flags: list[str], options: argparse.Namespace) -> float:
    """The S_TG column."""
    program = folder.resolve() / "llama-batched-bench"
    command = [program, "-m", options.model.resolve(), "-t", options.threads, "-c", 2048]
    command += ["-npp", PROMPT_TOKENS, "-ntg", REPLY_TOKENS, "-npl", options.clients, *flags]
    words = [str(word) for word in command]
    # ik_llama.cpp leaves a log in the folder that it runs in.
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(words, capture_output=True, text=True, check=True, cwd=scratch)
    row = re.findall(rf"^\|\s+{PROMPT_TOKENS} \|.*", done.stdout + done.stderr, re.MULTILINE)[-1]
    return float(row.split("|")[8])


def main() -> None:
    """Prints each round, and then the ratios to the best peer of the same round."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--bitlens", type=Path, default=Path("build/release/bitlens"))
    parser.add_argument("--ik", type=Path, required=True, help="the folder of its programs")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="likewise")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    temperatures = {"greedy": 0.0, "sampled": 1.0}
    ratios: dict[str, list[float]] = {name: [] for name in temperatures}
    for number in range(options.rounds):
        speeds = {}
        for name in [*temperatures, *PEER_FLAGS][:: -1 if number % 2 else 1]:
            if name in temperatures:
                speeds[name] = time_bitlens(options, temperatures[name])
            else:
                folder, flags = PEER_FLAGS[name]
                speeds[name] = time_peer(getattr(options, folder), flags, options)
        print(
            ", ".join(f"{name} {speed:.1f}" for name, speed in sorted(speeds.items())), flush=True
        )
        for name, found in ratios.items():
            found.append(speeds[name] / max(speeds[peer] for peer in PEER_FLAGS))
    for name, found in ratios.items():
        print(f"{name}: {statistics.median(found):.2f} ({min(found):.2f}-{max(found):.2f})")


if __name__ == "__main__":
    main()

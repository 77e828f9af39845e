import contextlib
import http.client
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import psutil

from harness import RANDOM_MODEL, Server

CLIENTS = 32
REQUESTS = 2000


def varied_request(seed):
    """Chats and completions with shared starts, of every kind."""
    draw = random.Random(seed)
    text = "the cat sat on the mat. " * draw.randrange(8) + str(draw.random())
    body = {"seed": seed, "max_tokens": draw.randint(1, 24), "n": draw.choice([1, 1, 2])}
    body["stream"] = draw.random() < 0.5
    if seed % 2:
        return "/v1/completions", body | {"prompt": text, "logprobs": 0, "echo": seed % 7 == 0}
    if seed % 3 == 0:
        body["response_format"] = {"type": "json_object"}
    return "/v1/chat/completions", body | {
        "messages": [{"role": "user", "content": text}],
        "logprobs": True,
    }


def ask(connection, seed):
    """Each choice's pieces, with their log-probabilities to the last bit."""
    path, body = varied_request(seed)
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    text = response.read().decode()
    assert response.status == 200, text
    events = [event[6:] for event in text.split("\n\n")[:-2]] if body["stream"] else [text]
    return sorted(
        (choice for event in events for choice in json.loads(event)["choices"]),
        key=lambda choice: choice["index"],
    )


def hang_up(server, draw):
    with server.begin(
        prompt="a " * draw.randrange(200),
        max_tokens=300,
        ignore_eos=True,
        stream=draw.random() < 0.5,
    ) as leaving:
        leaving.settimeout(0.002)
        if draw.random() < 0.5:
            with contextlib.suppress(TimeoutError):
                leaving.recv(1)


def test_a_crowd_gets_the_replies_that_it_would_alone(monkeypatch):
    # glibc's caches for each thread fill slowly, by some megabytes, which would look like a leak.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1")
    with Server(RANDOM_MODEL, "--cached-sequences", 0) as quiet:
        connection = http.client.HTTPConnection("127.0.0.1", quiet.port)
        alone = [ask(connection, seed) for seed in range(REQUESTS)]

    def client(seeds):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        for seed in seeds:
            if seed % 10 == 0:
                hang_up(server, random.Random(seed))
            assert ask(connection, seed) == alone[seed], seed

    memory = []
    with Server(RANDOM_MODEL) as server, ThreadPoolExecutor(CLIENTS) as pool:
        for first in range(0, REQUESTS, REQUESTS // 4):
            seeds = range(first, first + REQUESTS // 4)
            list(pool.map(client, [seeds[index::CLIENTS] for index in range(CLIENTS)]))
            totals = server.wait_until(
                lambda now: now["requests_running"] + now["requests_waiting"] == 0
            )
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    print("MB after each quarter:", memory, totals)
    assert totals["cancellations_total"] > 100 and totals["cached_prompt_tokens_total"] > 10_000
    assert totals["generated_tokens_total"] > 4 * totals["steps_total"]
    if "TSAN_OPTIONS" not in os.environ:  # The sanitizer's own records grow.
        assert memory[-1] < 1.1 * memory[1]

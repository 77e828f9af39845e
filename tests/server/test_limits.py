"""Refusals, hang-ups and draining."""

import gzip
import http.client
import json
import subprocess

import openai
import pytest

from harness import BINARY, RANDOM_MODEL, Server

CONTEXT = 500_000  # Hours of work, so that only a cancellation ends a request.
ENDLESS = {"max_tokens": CONTEXT, "ignore_eos": True}
USER = [{"role": "user", "content": "Hello"}]


def send(server, method, path, body=None, **options):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(method, path, body, **options)
    response = connection.getresponse()
    return response.status, json.load(response)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("suffix", {"prompt": "a", "suffix": "b"}),
        ("typical_p", {"prompt": "a", "typical_p": 0.5}),
        ("best_of", {"prompt": "a", "best_of": 2}),
        ("prompt", {}),
        ("prompt", {"prompt": []}),
        ("prompt", {"prompt": [1, 320]}),
        ("prompt[1]", {"prompt": ["a", 1]}),
        ("n", {"prompt": "a", "n": 0}),
        ("max_tokens", {"prompt": "a", "max_tokens": -2}),
        ("temperature", {"prompt": "a", "temperature": "hot"}),
        ("logit_bias", {"prompt": "a", "logit_bias": {"320": 1}}),
        ("stop[0]", {"prompt": "a", "stop": [""]}),
        ("stream_options.x", {"prompt": "a", "stream_options": {"x": 1}}),
        ("messages", {"messages": []}),
        ("messages[0].role", {"messages": [{"role": "narrator", "content": ""}]}),
        (
            "messages[0].content[0].type",
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
        ),
        ("reasoning_effort", {"messages": USER, "reasoning_effort": 3}),
        ("modalities[0]", {"messages": USER, "modalities": ["audio"]}),
        ("top_logprobs", {"messages": USER, "top_logprobs": 2}),
        ("tool_choice", {"messages": USER, "tool_choice": "required"}),
        (
            "response_format",
            {
                "messages": USER,
                "response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}},
            },
        ),
    ],
)
def test_a_bad_parameter_is_refused_by_name(server, name, body):
    path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
    status, reply = send(server, "POST", path, json.dumps(body))
    assert (status, reply["error"]["param"], reply["error"]["type"]) == (
        400,
        name,
        "invalid_request_error",
    )
    assert reply["error"]["message"].startswith(name + ": ")


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{", b"[" * 100_000, b'{"prompt": "\xff"}'], ids=range(5)
)
def test_a_body_must_be_a_json_object(server, body):
    assert send(server, "POST", "/v1/completions", body)[0] == 400


def test_other_routes_are_errors_too(server):
    for method, status in [("GET", 404), ("POST", 404), ("DELETE", 405)]:
        found, reply = send(server, method, "/v1/images", b"")
        assert found == status and method in reply["error"]["message"]


def test_a_prompt_beyond_the_context_gives_both_numbers():
    with Server(RANDOM_MODEL, "-c", 64) as small:
        with pytest.raises(openai.BadRequestError, match="65 tokens.*64") as refusal:
            small.complete([1] * 65, stream=True)
        assert refusal.value.code == "context_length_exceeded"
        reply = small.complete([1] * 60, extra_body={"ignore_eos": True})
        assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (5, "length")


def test_a_key_guards_all_but_health():
    with Server(RANDOM_MODEL, key="secret") as guarded:
        assert guarded.complete("a").choices
        for key in ("secre", "secretsecret"):
            with pytest.raises(openai.AuthenticationError):
                guarded.client.with_options(api_key=key).completions.create(model="m", prompt="a")
        statuses = [send(guarded, "GET", path)[0] for path in ("/health", "/metrics", "/v1/models")]
        assert statuses == [200, 401, 401]
        for header, status in [("bearer secret", 200), ("secret", 401), ("Bearer", 401)]:
            assert (
                send(guarded, "GET", "/v1/models", headers={"Authorization": header})[0] == status
            )


def test_a_long_body_is_refused_however_it_is_sent():
    body = json.dumps({"prompt": "a", "user": "x" * 20_000}).encode()
    with Server(RANDOM_MODEL, "--max-body", 0.01) as strict:
        for sent, headers in [
            (body, {}),
            (iter([body]), {}),
            (gzip.compress(body), {"Content-Encoding": "gzip"}),
        ]:
            status, reply = send(strict, "POST", "/v1/completions", sent, headers=headers)
            assert status == 413 and "10000 bytes" in reply["error"]["message"]
        assert strict.complete("a").choices


def test_a_port_is_not_shared(server):
    done = subprocess.run(
        [BINARY, "serve", RANDOM_MODEL, "--port", str(server.port)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1 and "Address already in use" in done.stderr


def test_every_unknown_parameter_is_named_and_logged(server):
    messages = [{"role": "user", "content": [{"type": "text", "text": "a", "x": 1}], "y": 1}]
    error = server.post("/v1/chat/completions", 400, messages=messages, z=1, mirostat=2)["error"]
    names = "messages[0].content[0].x, messages[0].y, z, mirostat"
    assert error["message"] == f"{names}: these parameters are not supported"
    assert f"warning: POST /v1/chat/completions 400: {names}" in server.log()
    server.ask("GET", "/x%0awarning:%20forged")
    assert "\nwarning: forged" not in server.log()


def test_a_request_cannot_ask_for_endless_work(server):
    nested = {
        "anyOf": [{"items": {"$ref": "#"}, "minItems": least} for least in (1, 2)] + [{"const": 0}]
    }
    [opening] = server.post("/tokenize", content="[")["tokens"]
    with pytest.raises(openai.BadRequestError, match="too ambiguous"):
        server.chat(extra_body={"json_schema": nested}, logit_bias={opening: 100})
    with pytest.raises(openai.BadRequestError, match="log-probabilities of prompts"):
        server.complete([[1] * 500] * 2, n=128, echo=True, logprobs=20)
    with pytest.raises(openai.BadRequestError, match="log-probabilities of replies"):
        server.complete([[1]] * 2, n=128, max_tokens=500, logprobs=20)
    with pytest.raises(openai.BadRequestError, match=r"over \d{5} tokens"):
        server.complete("a b " * 1_900_000)


def test_a_history_may_hold_a_malformed_call(server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a":'}}
    assert server.chat(messages=[{"role": "assistant", "tool_calls": [call]}], max_tokens=1).choices


@pytest.fixture(scope="module")
def single():
    with Server(
        RANDOM_MODEL, "--parallel", 1, "--queue", 1, "-c", CONTEXT, "--batch-size", 64
    ) as running:
        yield running


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("length", [1, CONTEXT - 1], ids=["generating", "prefilling"])
def test_a_hang_up_frees_the_slot(single, length, stream):
    before = single.metrics()
    with single.begin(prompt=[1 + stream] * length, stream=stream, **ENDLESS) as leaving:
        single.wait_until(lambda now: now["steps_total"] > before["steps_total"] + 2)
        leaving.sendall(b"\r\n")  # Unread bytes must not hide the end.
    assert single.complete("a").choices
    after = single.wait_until(lambda now: now["requests_running"] == 0)
    assert after["cancellations_total"] == before["cancellations_total"] + 1
    assert after["step_tokens_total"] < before["step_tokens_total"] + CONTEXT / 10


def test_a_full_queue_is_a_429(single):
    with single.begin(prompt="a", **ENDLESS):
        single.wait_until(lambda now: now["requests_running"] == 1)
        with single.begin(prompt="b", **ENDLESS):
            single.wait_until(lambda now: now["requests_waiting"] == 1)
            with pytest.raises(openai.RateLimitError):
                single.complete("c")
        single.wait_until(lambda now: now["requests_waiting"] == 0)
    assert single.complete("c").choices


def test_sigterm_finishes_what_was_accepted():
    with Server(RANDOM_MODEL, "--parallel", 1, "-c", CONTEXT) as draining:
        with draining.begin(prompt="a", **ENDLESS):
            draining.wait_until(lambda now: now["requests_running"] == 1)
            queued = draining.complete(
                "b", stream=True, logprobs=0, extra_body={"ignore_eos": True}
            )
            draining.stop()
            while send(draining, "GET", "/health")[0] == 200:
                pass
            assert send(draining, "POST", "/v1/completions", '{"prompt": "c"}')[0] == 503
        assert len(list(queued)) == 16

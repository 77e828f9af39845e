"""Idle, slow and foreign clients."""

import contextlib
import json
import socket

import psutil
import pytest

from harness import PATIENCE, RANDOM_MODEL, Server

BODY = json.dumps({"prompt": "a", "max_tokens": 2})


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), PATIENCE)


def is_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def test_connections_take_no_threads_and_the_oldest_makes_room():
    with Server(RANDOM_MODEL, "--max-connections", 300) as server, contextlib.ExitStack() as stack:
        threads = psutil.Process(server.process.pid).num_threads()
        crowd = [stack.enter_context(connect(server)) for _ in range(400)]
        for connection in crowd[200:]:
            connection.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        assert server.ask("GET", "/health")[0].status == 200
        assert psutil.Process(server.process.pid).num_threads() == threads
        assert is_closed(crowd[0])
        assert server.complete("a").choices


@pytest.mark.parametrize(
    "start",
    [b"GET /health HTTP/1.1\r\nX: ", b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"],
)
def test_dripping_does_not_put_off_the_deadline(start):
    with Server(RANDOM_MODEL, "--timeout", 1) as server, connect(server) as slow:
        slow.sendall(start)
        slow.settimeout(0.1)
        for _ in range(10 * PATIENCE):
            with contextlib.suppress(TimeoutError):
                if is_closed(slow):
                    return
            with contextlib.suppress(ConnectionError):
                slow.sendall(b"a")
        pytest.fail("the connection is still open")


def test_a_head_and_a_stated_length_are_refused_before_they_are_held(server):
    with connect(server) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: " + b"a" * 32_760)
        assert connection.recv(12) == b"HTTP/1.1 431"
    with connect(server) as connection:
        connection.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_range_does_not_cut_a_reply(server):
    assert json.loads(server.ask("POST", "/v1/completions", BODY, {"Range": "bytes=0-10"})[1])[
        "choices"
    ]


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://page.example", 403),
        ("http://127.0.0.1.page.example", 403),
        ("http://localhost.page.example:80", 403),
        ("null", 403),
        ("http://localhost:3000", 200),
        ("http://127.0.0.1:8080", 200),
        ("http://[::1]", 200),
    ],
)
def test_a_keyless_server_refuses_foreign_pages(server, origin, status):
    headers = {"Origin": origin, "Host": origin.rpartition("/")[2], "Content-Type": "text/plain"}
    response, text = server.ask("POST", "/v1/completions", BODY, headers)
    assert (response.status, b"--allow-origin" in text) == (status, status == 403)
    assert response.getheader("Access-Control-Allow-Origin") is None


def test_an_allowed_origin_gets_cors():
    page = {"Origin": "https://page.example"}
    with Server(RANDOM_MODEL, "--allow-origin", "https://page.example", key="k") as server:
        wish = {"Access-Control-Request-Headers": "authorization"}
        preflight, _ = server.ask("OPTIONS", "/v1/completions", None, page | wish)
        assert (preflight.status, preflight.getheader("Access-Control-Allow-Headers")) == (
            204,
            "authorization",
        )
        for key, status in [("k", 200), ("", 401)]:
            response, _ = server.ask("POST", "/v1/completions", BODY, page | {"x-api-key": key})
            assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (
                status,
                page["Origin"],
            )
        assert (
            server.ask("OPTIONS", "/v1/completions", None, {"Origin": "https://other.example"})[
                0
            ].status
            == 403
        )


def test_an_empty_key_is_not_silent():
    with Server(RANDOM_MODEL, key="") as server:
        assert "warning: BITLENS_API_KEY is set but empty" in server.log()

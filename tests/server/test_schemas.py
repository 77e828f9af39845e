"""pydantic's standard types: a valid value stands, and whatever is drawn is valid."""

import collections
import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import re
import uuid
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from pydantic import Field

from harness import Server, write_scripted_model


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friend: "Dog | None" = None


Colour = enum.Enum("Colour", {"red": "röd", "blue": "blå"})
ID = "3f2b8c1e-9D4a-4f6b-8a7c-0e1d2c3b4a59"
# Each type, and a value of it as JSON has it.
TYPES = [
    (pydantic.HttpUrl, "https://example.org:8443/a%20b?q=1#top"),
    (pydantic.AnyUrl, "postgres://user:pw@localhost/db"),
    (pydantic.UUID4, ID),
    (uuid.UUID, ID),
    (datetime.datetime, "2024-02-29T23:59:59.123456789+01:00"),
    (datetime.date, "0999-12-31"),
    (datetime.timedelta, "P3DT4H0.5S"),
    (decimal.Decimal, "-12.50"),
    (Annotated[decimal.Decimal, Field(max_digits=5, decimal_places=2)], "123.45"),
    (ipaddress.IPv6Address, "fe80::1"),
    (pydantic.IPvAnyAddress, "10.0.0.1"),
    (ipaddress.IPv4Network, "10.0.0.0/8"),
    (pathlib.Path, "/tmp/é"),
    (re.Pattern, "a+"),
    (bytes, "\U0001f600"),
    (pydantic.SecretStr, "x"),
    (pydantic.Json[int], "3"),
    (pydantic.PositiveInt, 12345678901234567890),
    (Annotated[float, Field(gt=0, le=1)], 1.2345678901234e-07),
    (Annotated[int, Field(multiple_of=5, lt=0)], -35),
    (Annotated[str, Field(pattern=r"\d{3}", min_length=2, max_length=8)], "ab123 é"),
    (set[int], [3, 1]),
    (tuple[int, str], [1, "a"]),
    (collections.deque[bool], [True]),
    (dict[Colour, float], {"blå": 0.1}),
    (dict[Annotated[str, Field(pattern="^x")], int], {"xy": 1}),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog", "friend": {"kind": "dog"}}),
    (Any, [{"a": None}]),
]
# In the manner of zod's email(), iso.time(), int(), startsWith().endsWith() and never().
ZOD = [
    (
        {
            "type": "string",
            "format": "email",
            "pattern": r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z\d][a-z\d-]*\.)+[a-z]{2,}$",
        },
        "o'b@x-y.example.org",
    ),
    ({"type": "string", "format": "time", "pattern": r"^([01]\d|2[0-3]):[0-5]\d$"}, "09:30"),
    ({"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1}, 1234567890123456),
    ({"type": "string", "allOf": [{"pattern": "^a.*"}, {"pattern": ".*z$"}]}, "a to z"),
    ({"type": "object", "properties": {"a": {"not": {}}}}, {}),
]
CASES = [(pydantic.TypeAdapter(kind).json_schema(), value) for kind, value in TYPES] + ZOD


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    scripts = {f"<cue {index}>": [json.dumps(value)] for index, (_, value) in enumerate(CASES)}
    with Server(write_scripted_model(tmp_path_factory.mktemp("model"), scripts)) as running:
        yield running


@pytest.mark.parametrize("index", range(len(CASES)))
def test_a_valid_value_stands(parrot, index):
    schema, value = CASES[index]
    reply = parrot.post(
        "/v1/completions", prompt=f"<cue {index}>", temperature=0, json_schema=schema
    )
    assert reply["choices"][0]["text"] == json.dumps(value)


def test_whatever_is_drawn_is_valid(server):
    finished = 0
    for schema, _ in CASES:
        body = {
            "prompt": "a",
            "n": 6,
            "seed": 0,
            "temperature": 2,
            "max_tokens": 80,
            "json_schema": schema,
        }
        response, text = server.ask("POST", "/v1/completions", json.dumps(body))
        assert response.status == 200 or schema.get("uniqueItems"), text
        for choice in json.loads(text).get("choices", []):
            if choice["finish_reason"] == "stop":
                finished += 1
                jsonschema.validate(json.loads(choice["text"]), schema)
    assert finished > 2 * len(CASES)

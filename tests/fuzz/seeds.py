"""Writes each fuzz target's first inputs, from the fixtures. Usage: seeds.py FOLDER"""

import json
import sys
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
LARGEST = 150_000
SCHEMA = {
    "$defs": {"n": {"type": "number", "minimum": -1.5, "exclusiveMaximum": 20}},
    "properties": {
        "a": {
            "oneOf": [
                {"$ref": "#/$defs/n"},
                {"type": "string", "pattern": "^(a|[^b-d\\w]){1,3}.*$"},
            ]
        },
        "b": {
            "prefixItems": [{"enum": [1, "x"]}, {"format": "date"}],
            "items": {"$ref": "#"},
            "maxItems": 3,
        },
        "c": {"allOf": [{"maxLength": 2}], "anyOf": [{"minLength": 1}, True]},
    },
    "required": ["a"],
    "additionalProperties": False,
}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
REQUESTS = [
    {
        "prompt": ["a", "b"],
        "echo": True,
        "logprobs": 2,
        "n": 2,
        "stop": ["x"],
        "seed": 1,
        "max_tokens": 2,
    },
    {"prompt": [1, 2], "stream": True, "logit_bias": {"3": 5}, "steering": {"v": 2}, "top_p": 0.5},
    {
        "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}},
        "chat_template_kwargs": {"enable_thinking": False},
    },
    {
        "messages": [{"role": "assistant", "tool_calls": [CALL]}],
        "tools": [
            {"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}
        ],
        "tool_choice": "required",
        "logprobs": True,
    },
]
TOOL = {"name": "f", "parameters": {"properties": {"a": {"type": "integer"}}}}
BLOCKS = [
    {"type": "thinking", "thinking": "t"},
    {"type": "tool_use", "id": "1", "name": "f", "input": {}},
]
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "r"}]}
ITEMS = [
    {"role": "developer", "content": [{"type": "input_text", "text": "a"}]},
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "t"}]},
    {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "1", "output": "r"},
]
TURNS = [{"role": "assistant", "content": BLOCKS}, {"role": "user", "content": [RESULT]}]
OTHER_REQUESTS = [
    (
        "responses",
        {
            "input": ITEMS,
            "tools": [TOOL | {"type": "function"}],
            "stream": True,
            "max_output_tokens": 2,
        },
    ),
    (
        "responses",
        {
            "input": "a",
            "text": {"format": {"type": "json_object"}},
            "reasoning": {"effort": "none"},
        },
    ),
    (
        "messages",
        {
            "messages": TURNS,
            "system": "s",
            "tools": [{"name": "f", "input_schema": {}}],
            "tool_choice": {"type": "any"},
            "max_tokens": 2,
        },
    ),
    (
        "messages",
        {
            "messages": [{"role": "assistant", "content": "a"}],
            "stream": True,
            "stop_sequences": ["b"],
            "thinking": {"type": "disabled"},
        },
    ),
    ("messages/count_tokens", {"messages": TURNS}),
    (
        "completions",
        {
            "prompt": "a",
            "max_tokens": 1,
            "activations": ["blocks.0.attn.hook_pattern"],
            "logit_lens": 2,
            "positions": [0, 9],
            "reply_tokens": [4],
        },
    ),
    ("embeddings", {"input": ["a", [1, 2]], "dimensions": 3, "encoding_format": "base64"}),
    ("tokenize", {"content": "a", "with_pieces": True}),
]
VALUES = [
    (SCHEMA, {"a": "a", "b": [1, "2024-02-29"], "c": "x"}),
    ({"pattern": r"^(?!\.)(?=.*\d)[^\W_]{2,}\p{Lu}|(a)\1\b$", "maxLength": 9}, "a1B"),
    ({"multipleOf": 0.5, "exclusiveMinimum": 0.001, "maximum": 1e20}, 2.5),
    ({"items": {"not": {"const": 1}}, "uniqueItems": True, "contains": {"type": "null"}}, [None]),
    (
        {
            "patternProperties": {"^a": {"format": "ipv4"}},
            "propertyNames": {"maxLength": 2},
            "dependentRequired": {"a": ["b"]},
        },
        {"ab": "1.2.3.4"},
    ),
]
REPLIES = {
    "json_in_tags": "<think>a</think>b STO<tool_call>"
    '{"name": "ferry", "arguments": {"pier": "\\"B"}}</tool_call>',
    "xml_parameters": "<tool_call>\n<function=ferry>\n"
    "<parameter=seats>\n[1]\n</parameter>\n</function>\n</tool_call>",
    "own_quotes": "<|aside>thought\na<aside|>"
    "<|use>call:ferry{pier:<|q|>B<|q|>,a:[<|q|>x<|q|>,{b:1}]}<use|>",
    "python": "<|calls|>[ferry(pier=\"\\u00e9\\n\", a=('\\x41', None)), ferry()]<|done|>",
    "channels": "<|channel|>final<|message|>a<|stop|><|start|>"
    "assistant to=functions.ferry<|channel|>commentary json<|message|>{}",
    "ids_and_markers": "[CALL]ferry[ID]abc[ARGS]{}[CALL]ferry[ID]d[ARGS]{}",
}


def route_of(body):
    return "chat/completions" if "messages" in body else "completions"


def safetensors_input(file):
    data = file.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return b"\0".join([file.with_name("config.json").read_bytes(), data[8:end], data[end:]])


def tokenizer_input(file):
    config = file.with_name("tokenizer_config.json")
    return (config.read_bytes() if config.exists() else b"{}") + b"\0" + file.read_bytes()


def main(corpus):
    tokenizers = [*FIXTURES.rglob("tokenizer.json"), *FIXTURES.rglob("tokenizer.model")]
    templates = [file.read_bytes() for file in FIXTURES.rglob("*.jinja")]
    inputs = {
        "gguf": [file.read_bytes() for file in FIXTURES.rglob("*.gguf")],
        "legacy": [file.read_bytes() for file in FIXTURES.glob("legacy/*/*.bin")],
        "safetensors": map(safetensors_input, FIXTURES.rglob("model.safetensors")),
        "tokenizer": map(tokenizer_input, tokenizers),
        "template": templates + (FIXTURES / "chat/snippets.txt").read_bytes().splitlines(),
        "image": [file.read_bytes() for file in FIXTURES.glob("images/*.*g")],
        "request": [f"/v1/{route_of(body)}\0{json.dumps(body)}".encode() for body in REQUESTS]
        + [f"/v1/{route}\0{json.dumps(body)}".encode() for route, body in OTHER_REQUESTS],
        "schema": [
            f"{json.dumps(schema)}\0{json.dumps(value)}".encode() for schema, value in VALUES
        ],
        "reply": [
            (FIXTURES / f"chat/calls/{name}.jinja").read_bytes() + b"\0" + text.encode()
            for name, text in REPLIES.items()
        ],
    }
    for target, seeds in inputs.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seed for seed in seeds if len(seed) <= LARGEST):
            (corpus / target / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

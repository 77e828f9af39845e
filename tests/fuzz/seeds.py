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
        "request": [json.dumps(request).encode() for request in REQUESTS],
    }
    for target, seeds in inputs.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seed for seed in seeds if len(seed) <= LARGEST):
            (corpus / target / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Tool calls, reasoning and JSON schemas."""

import json
import subprocess
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

from harness import BINARY, RANDOM_MODEL, ROOT, Server, write_scripted_model

# In the manner of Qwen 3. The cue tells a scripted model what to say.
TAGGED = """{% if tools %}{{ tools | tojson }}{% endif %}
{% for message in messages %}<|im_start|>{{ message.role }} {{ message.content }}
{% for call in message.tool_calls %}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}<|im_end|>{% endfor %}
{{ '<think></think>' if enable_thinking is false }}{{ cue }}"""
BARE = (ROOT / "tests/fixtures/chat/templates/headers.jinja").read_text() + "{{- cue }}"
CITY = {
    "properties": {"city": {"enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY, "strict": True}},
    {"type": "function", "function": {"name": "time"}},
]
LOOSE_TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"not": {}}}}]
SCRIPTS = {
    "<calls>": [
        "<thi",
        "nk>\nWhy",
        " not\n</think>\n\nWait.\n<tool",
        '_call>\n{"name": "weather", "argum',
        'ents": {"city": "Oslo"}}\n</tool_call>\n<tool_call>{"name": "time", "arguments": {}}',
        "</tool_call>",
    ],
    "<bare>": ['{"name": "weath', 'er", "parameters": {"city": "Oslo"}}'],
    "<wrong>": ['<tool_call>{"name": "weather", "arguments": {"city": ', '"Rome"}}</tool_call>'],
    "<think>": ["Hmm</th", 'ink>\n\n{"city": "Lima"}'],
}


def serve_with(template, model, folder):
    (folder / "template.jinja").write_text(template)
    return Server(model, "--chat-template", folder / "template.jinja", "-c", 2048)


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("model"), SCRIPTS)


@pytest.fixture(scope="module")
def qwen(scripted, tmp_path_factory):
    with serve_with(TAGGED, scripted, tmp_path_factory.mktemp("template")) as running:
        yield running


def cued(cue):
    return {
        "extra_body": {"chat_template_kwargs": {"cue": cue}},
        "temperature": 0,
        "max_tokens": 100,
    }


def calls_of(choice):
    return [
        (call.function.name, json.loads(call.function.arguments))
        for call in choice.message.tool_calls or []
    ]


@pytest.mark.parametrize("tools", [TOOLS, LOOSE_TOOLS])
def test_thoughts_and_calls_are_taken_apart(qwen, tools):
    whole = qwen.chat(tools=tools, **cued("<calls>")).choices[0]
    messages = [{"role": "user", "content": "Hello"}]
    with qwen.client.chat.completions.stream(
        model="m", messages=messages, extra_body=cued("<calls>")["extra_body"] | {"tools": tools}
    ) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        assert (choice.message.reasoning_content, choice.message.content) == ("Why not", "Wait.")
        assert calls_of(choice) == [("weather", {"city": "Oslo"}), ("time", {})]
        assert choice.finish_reason == "tool_calls"
        result = {
            "role": "tool",
            "tool_call_id": choice.message.tool_calls[0].id,
            "content": "Cold",
        }
        assert qwen.chat(messages=[*messages, choice.message, result], tools=tools).choices


def test_llama_calls_are_whole_replies(scripted, tmp_path):
    with serve_with(BARE, scripted, tmp_path) as llama:
        choice = llama.chat(tools=LOOSE_TOOLS, **cued("<bare>")).choices[0]
        assert (
            calls_of(choice) == [("weather", {"city": "Oslo"})] and choice.message.content is None
        )
        choice = llama.chat(tools=TOOLS, tool_choice="none", **cued("<bare>")).choices[0]
        assert (choice.message.content, choice.finish_reason) == (
            "".join(SCRIPTS["<bare>"]),
            "stop",
        )


def test_only_a_strict_tool_corrects_the_model(qwen):
    assert calls_of(qwen.chat(tools=LOOSE_TOOLS, **cued("<wrong>")).choices[0]) == [
        ("weather", {"city": "Rome"})
    ]
    [(_, arguments)] = calls_of(qwen.chat(tools=TOOLS, **cued("<wrong>")).choices[0])
    jsonschema.validate(arguments, CITY)


def test_a_schema_starts_after_the_thought(qwen):
    format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    message = qwen.chat(response_format=format, **cued("<think>")).choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm", '{"city": "Lima"}')


@pytest.mark.parametrize("template", [TAGGED, BARE])
def test_a_random_model_can_be_made_to_call(template, tmp_path):
    options = {
        "tools": TOOLS,
        "n": 8,
        "seed": 0,
        "extra_body": {"chat_template_kwargs": {"enable_thinking": False}},
    }
    with serve_with(template, RANDOM_MODEL, tmp_path) as running:
        any_tool = running.chat(tool_choice="required", parallel_tool_calls=False, **options)
        named = running.chat(
            tool_choice={"type": "function", "function": {"name": "weather"}}, **options
        )
    assert all(len(calls_of(choice)) == 1 for choice in any_tool.choices)
    for [(name, arguments)] in map(calls_of, named.choices):
        assert name == "weather"
        jsonschema.validate(arguments, CITY)


@pytest.mark.parametrize(
    "schema",
    [
        {
            "type": "array",
            "items": {"type": ["boolean", "null", "integer"]},
            "minItems": 1,
            "maxItems": 3,
        },
        {
            "type": "object",
            "properties": {"a": {"maxLength": 4}, "b": {"exclusiveMinimum": -0.5, "maximum": 1e3}},
            "required": ["b"],
        },
        {"anyOf": [{"pattern": r"^[^a\d]{2}\W\s\"(x|é)+$"}, {"const": {"k": [1]}}]},
        {
            "prefixItems": [
                {"format": name} for name in ("date-time", "uuid", "ipv4", "ipv6", "time")
            ],
            "minItems": 5,
            "items": False,
        },
        {
            "prefixItems": [{"format": name} for name in ("email", "hostname", "uri")],
            "minItems": 3,
            "maxItems": 3,
        },
    ],
)
def test_a_random_model_follows_a_schema(server, schema):
    format = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema, "strict": True}}
    choices = server.chat(response_format=format, n=24, seed=0, temperature=2).choices
    finished = [choice.message.content for choice in choices if choice.finish_reason == "stop"]
    assert len(set(finished)) > 3
    for text in finished:
        jsonschema.validate(
            json.loads(text), schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER
        )


def test_the_client_parses_a_model_class(server):
    class Pet(pydantic.BaseModel):
        kind: Literal["cat", "dog"]
        age: int = pydantic.Field(ge=0, le=30)

    class Owner(pydantic.BaseModel):
        pets: list[Pet] = pydantic.Field(min_length=1, max_length=2)
        partner: Pet | None

    messages = [{"role": "user", "content": "Hello"}]
    reply = server.client.chat.completions.parse(
        model="m", messages=messages, response_format=Owner, seed=0
    )
    assert reply.choices[0].message.parsed.pets


def test_json_mode_gives_an_object(qwen):
    reply = qwen.chat(response_format={"type": "json_object"}, **cued("<bare>"))
    assert json.loads(reply.choices[0].message.content)["name"] == "weather"


def test_a_template_with_no_tools_gets_the_generic_form(server):
    assert "tool calls: the generic form" in server.log()
    choice = server.chat(
        tools=TOOLS[:1], tool_choice="required", parallel_tool_calls=False, seed=0
    ).choices[0]
    [(_, arguments)] = calls_of(choice)
    jsonschema.validate(arguments, CITY)


@pytest.mark.parametrize("is_special", [False, True])
def test_markers_count_whether_or_not_they_are_special(tmp_path, is_special):
    markers = ["<|aside>", "<aside|>", "<|use>", "<use|>"]
    pieces = [markers[0], "thought\nHm.\n", markers[1], markers[2], "call:time{}", markers[3]]
    model = write_scripted_model(tmp_path, {"<cue>": pieces}, markers if is_special else ())
    template = (ROOT / "tests/fixtures/chat/calls/own_quotes.jinja").read_text() + "{{- cue }}"
    with serve_with(template, model, tmp_path) as running:
        for tools in (TOOLS, TOOLS[1:]):
            choice = running.chat(tools=tools, **cued("<cue>")).choices[0]
            assert (choice.message.reasoning_content, calls_of(choice)) == ("Hm.", [("time", {})])


def test_run_shows_thoughts_apart(scripted, tmp_path):
    (tmp_path / "template.jinja").write_text(TAGGED)
    flags = [
        "--chat-template",
        tmp_path / "template.jinja",
        "--chat-template-kwargs",
        '{"cue": "<calls>"}',
    ]
    command = [BINARY, "run", scripted, "-p", "Hi", "--stop", ".", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "Wait\n" and done.stderr.startswith("Why not\n\n")


def test_arguments_stream_as_they_are_written(qwen):
    chunks = qwen.chat(tools=LOOSE_TOOLS, stream=True, **cued("<wrong>"))
    deltas = [call.function for chunk in chunks for call in chunk.choices[0].delta.tool_calls or []]
    assert [(part.name, part.arguments) for part in deltas] == [
        ("weather", '{"city": '),
        (None, '"Rome"}'),
    ]


def test_the_older_functions_get_a_function_call(qwen):
    choice = qwen.chat(
        functions=[{"name": "weather", "parameters": {}}], **cued("<wrong>")
    ).choices[0]
    assert (choice.finish_reason, choice.message.function_call.arguments) == (
        "function_call",
        '{"city": "Rome"}',
    )


def test_a_stop_string_ends_the_answer_but_not_the_thought(qwen):
    reply = qwen.chat(stop=["not", "ait"], **cued("<calls>"))
    message = reply.choices[0].message
    assert (message.reasoning_content, message.content, reply.usage.completion_tokens) == (
        "Why not",
        "W",
        3,
    )


def test_a_value_that_breaks_its_schema_is_never_called_valid(qwen):
    schema = {"type": "object", "not": {"required": ["name"]}}
    options = cued("<bare>") | {"response_format": {"type": "json_object", "schema": schema}}
    with pytest.raises(openai.UnprocessableEntityError, match="breaks .*not"):
        qwen.chat(**options)
    with pytest.raises(openai.APIError, match="does not satisfy"):
        list(qwen.chat(stream=True, **options))


def test_allowed_tools_are_the_only_ones_called(qwen):
    def reply(name, mode, cue="<wrong>"):
        allowed = {"mode": mode, "tools": [{"type": "function", "function": {"name": name}}]}
        options = cued(cue)
        choice = {"type": "allowed_tools", "allowed_tools": allowed}
        return qwen.chat(tools=[*LOOSE_TOOLS, TOOLS[1]], tool_choice=choice, **options).choices[0]

    assert calls_of(reply("weather", "auto")) == [("weather", {"city": "Rome"})]
    assert "weather" not in reply("time", "auto").model_dump_json()
    assert calls_of(reply("time", "required", "</think>")) == [("time", {})]
    with pytest.raises(openai.BadRequestError, match="no such tool"):
        reply("date", "auto")

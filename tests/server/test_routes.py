"""The routes beside completions, each through its client and against that client's own types."""

import base64
import json

import anthropic
import numpy as np
import openai
import pydantic
import pytest
from openai.types import CreateEmbeddingResponse
from openai.types.responses import Response, ResponseStreamEvent

from harness import RANDOM_MODEL, ROOT, Server, bitlens, write_scripted_model

TEMPLATE = ROOT / "tests/fixtures/chat/calls/json_in_tags.jinja"
PIER = {"type": "object", "properties": {"pier": {"type": "string"}}, "required": ["pier"]}
HELLO = [{"role": "user", "content": "Hello"}]
SCRIPT = [
    "<think>",
    "Hm",
    ".</think>",
    "Wait",
    ".\n<tool_call>",
    '{"name": "ferry", "arguments": {"pier":',
    ' "B"}}</tool_call>',
]
FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
PICTURE = base64.b64encode((ROOT / "tests/fixtures/images/wide.png").read_bytes()).decode()


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """Thinks, speaks and calls whatever it is asked, and fills any middle with "42"."""
    folder = tmp_path_factory.mktemp("model")
    scripts = {"<cue>": SCRIPT, FIM[2]: ["42", "<|fim_pad|>", "more"], FIM[0]: [], FIM[1]: []}
    write_scripted_model(folder, scripts, FIM)
    (folder / "template.jinja").write_text(TEMPLATE.read_text() + "{{- cue }}")
    flags = [
        "--chat-template",
        folder / "template.jinja",
        "--chat-template-kwargs",
        '{"cue": "<cue>"}',
    ]
    with Server(folder, *flags, "--temperature", 0, key="k") as running:
        yield running


def claude(server):
    return anthropic.Anthropic(base_url=server.url, api_key="k", max_retries=0)


def events_of(server, path, **body):
    _, text = server.ask("POST", path, json.dumps(body | {"stream": True}), {"x-api-key": "k"})
    events = [event.split("\ndata: ") for event in text.decode().split("\n\n")[:-1]]
    assert all(name == "event: " + json.loads(data)["type"] for name, data in events)
    return [json.loads(data) for _, data in events]


def chat_tokens_after_a_call(server):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "ferry", "arguments": '{"pier": "B"}'},
    }
    turn = {"role": "assistant", "content": "Wait.", "reasoning": "Hm.", "tool_calls": [call]}
    messages = [
        {"role": "system", "content": "Be brief."},
        *HELLO,
        turn,
        {"role": "tool", "tool_call_id": "1", "content": "Late"},
    ]
    tools = [{"type": "function", "function": {"name": "ferry", "parameters": PIER}}]
    return server.chat(messages=messages, tools=tools, max_tokens=1).usage.prompt_tokens


def test_responses(scripted):
    options = {
        "model": "m",
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "ferry", "parameters": PIER, "strict": False}],
    }
    raw = scripted.client.responses.with_raw_response.create(input="Hello", **options)
    whole = Response.model_validate_json(raw.text, strict=True)
    for event in events_of(scripted, "/v1/responses", input="Hello", **options):
        pydantic.TypeAdapter(ResponseStreamEvent).validate_python(event)
    with scripted.client.responses.stream(input=HELLO, **options) as stream:
        streamed = stream.get_final_response()
    for response in (whole, streamed):
        thought, _, call = response.output
        assert (thought.content[0].text, response.output_text, call.arguments) == (
            "Hm.",
            "Wait.",
            '{"pier": "B"}',
        )
        assert response.usage.output_tokens_details.reasoning_tokens == 2
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "Late"}
        again = scripted.client.responses.create(
            input=[*HELLO, *response.output, result], max_output_tokens=2, **options
        )
        assert again.usage.input_tokens == chat_tokens_after_a_call(scripted)
        assert (again.status, again.incomplete_details.reason) == (
            "incomplete",
            "max_output_tokens",
        )
    with pytest.raises(openai.BadRequestError, match="not stored"):
        scripted.client.responses.create(model="m", input="a", previous_response_id=whole.id)


def test_messages(scripted):
    client = claude(scripted)
    options = {
        "model": "m",
        "system": "Be brief.",
        "tools": [{"name": "ferry", "input_schema": PIER}],
    }
    raw = client.messages.with_raw_response.create(messages=HELLO, max_tokens=50, **options)
    whole = anthropic.types.Message.model_validate_json(raw.http_response.text, strict=True)
    for event in events_of(scripted, "/v1/messages", messages=HELLO, max_tokens=50, **options):
        pydantic.TypeAdapter(anthropic.types.RawMessageStreamEvent).validate_python(event)
    with client.messages.stream(messages=HELLO, max_tokens=50, **options) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        thought, text, call = message.content
        assert (thought.thinking, text.text, call.input, message.stop_reason) == (
            "Hm.",
            "Wait.",
            {"pier": "B"},
            "tool_use",
        )
        result = {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": [{"type": "text", "text": "Late"}],
        }
        turns = [
            *HELLO,
            {"role": "assistant", "content": message.content},
            {"role": "user", "content": [result]},
        ]
        assert client.messages.count_tokens(
            messages=turns, **options
        ).input_tokens == chat_tokens_after_a_call(scripted)
    stopped = client.messages.create(
        model="m", messages=HELLO, max_tokens=50, stop_sequences=["x", "it"]
    )
    assert (stopped.content[1].text, stopped.stop_reason, stopped.stop_sequence) == (
        "Wa",
        "stop_sequence",
        "it",
    )
    ferry = anthropic.beta_tool(lambda pier: pier, name="ferry", input_schema=PIER)
    loop = client.beta.messages.tool_runner(
        model="m", max_tokens=50, messages=HELLO, tools=[ferry], max_iterations=2
    )
    assert [message.stop_reason for message in loop] == ["tool_use"] * 2
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        client.with_options(api_key="other").messages.create(
            model="m", messages=HELLO, max_tokens=1
        )
    assert refusal.value.body["error"]["type"] == "authentication_error"


def test_each_api_takes_a_picture_alike():
    url = "data:image/png;base64," + PICTURE
    with Server(ROOT / "tests/fixtures/images/gemma3/model", "--temperature", 0) as server:
        chat = server.chat([{"type": "image_url", "image_url": {"url": url}}], max_tokens=8)
        parts = [{"type": "input_image", "image_url": url}]
        response = server.client.responses.create(
            model="m", input=[{"role": "user", "content": parts}], max_output_tokens=8
        )
        blocks = [
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": PICTURE},
            }
        ]
        message = claude(server).messages.create(
            model="m", messages=[{"role": "user", "content": blocks}], max_tokens=8
        )
    assert chat.choices[0].message.content == response.output_text == message.content[0].text != ""


def test_a_last_message_can_be_continued(server):
    turns = [*HELLO, {"role": "assistant", "content": "Well, "}]
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\nWell, "
    expected = server.complete(prompt, temperature=0, max_tokens=8).choices[0].text
    chat = server.chat(
        messages=turns, temperature=0, max_tokens=8, extra_body={"continue_final_message": True}
    )
    message = claude(server).messages.create(
        model="m", messages=turns, max_tokens=8, extra_body={"temperature": 0}
    )
    assert chat.choices[0].message.content == message.content[0].text == expected


def test_the_template_gets_the_effort_and_typed_parts(tmp_path):
    template = "{{ reasoning_effort }}{{ enable_thinking }}"
    template += "{% for part in messages[0].content %}{{ part.text }}{% endfor %}"
    (tmp_path / "template.jinja").write_text(template)
    with Server(
        RANDOM_MODEL, "--chat-template", tmp_path / "template.jinja", "--reasoning-effort", "low"
    ) as server:
        for options, prompt in [
            ({}, "lowTrueHello"),
            ({"reasoning_effort": "none"}, "noneFalseHello"),
        ]:
            reply = server.chat(max_tokens=0, extra_body={"activations": []}, **options)
            assert "".join(entry["token"] for entry in reply.internals["tokens"]) == prompt


def test_a_suffix_fills_in_the_middle(scripted):
    reply = scripted.complete("x = ", suffix=";", extra_body={"activations": []})
    assert reply.choices[0].text == "42"
    assert "".join(entry["token"] for entry in reply.internals["tokens"]).startswith(
        "{}x = {};{}".format(*FIM)
    )


def test_llama_cpps_spellings_and_default_sampling(server, tmp_path):
    ours = server.complete(
        "a", seed=1, max_tokens=9, logit_bias={"5": -100}, extra_body={"repetition_penalty": 2}
    )
    hints = {"cache_prompt": True, "typical_p": 1, "mirostat": 0, "store": True}
    theirs = server.post(
        "/completions",
        prompt="a",
        seed=1,
        n_predict=9,
        logit_bias=[[5, False]],
        repeat_penalty=2,
        **hints,
    )
    assert theirs["choices"][0]["text"] == ours.choices[0].text

    model = tmp_path / "model"
    model.mkdir()
    for file in RANDOM_MODEL.iterdir():
        (model / file.name).write_bytes(file.read_bytes())
    (model / "generation_config.json").write_text(
        '{"temperature": 0.1, "top_k": 3, "repetition_penalty": 2}'
    )
    with Server(model, "--sampling", "checkpoint", "--temperature", 1.5, "--seed", 1) as tuned:
        same = server.complete(
            "a", seed=1, temperature=1.5, extra_body={"top_k": 3, "repetition_penalty": 2}
        )
        assert tuned.complete("a").choices[0].text == same.choices[0].text


def test_tokenize(server):
    text = "héllo <|im_end|>"
    tokens = server.post("/tokenize", content=text)["tokens"]
    assert tokens == list(map(int, bitlens("tokenize", RANDOM_MODEL, text).split()))
    assert server.post("/detokenize", tokens=tokens)["content"] == text


TEXTS = ["The ferry leaves at noon.", "Cats sleep a lot.", "Boats depart at twelve."]


def test_a_decoder_embeds_as_the_command_does():
    expected = json.loads(bitlens("embed", RANDOM_MODEL, *TEXTS, "--math", "exact"))
    with Server(RANDOM_MODEL, "--math", "exact") as server:
        for encoding in ({}, {"encoding_format": "float"}):
            reply = server.client.embeddings.create(model="m", input=TEXTS, **encoding)
            np.testing.assert_array_equal(
                np.float32([row.embedding for row in reply.data]), np.float32(expected)
            )
        CreateEmbeddingResponse.model_validate(
            server.post("/v1/embeddings", input=[1, 2]), strict=True
        )
        assert (
            "cross-encoder"
            in server.post("/v1/rerank", 400, query="a", documents=TEXTS)["error"]["message"]
        )


def test_encoders_embed_and_rerank():
    embedder, reranker = (
        "sentence-transformers/all-MiniLM-L6-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
    )
    query = "When does the ferry leave?"
    scores = np.ravel(json.loads(bitlens("embed", reranker, "--query", query, *TEXTS)))
    with Server(embedder, "--rerank-model", reranker) as server:
        [short] = server.client.embeddings.create(model="m", input=TEXTS[0], dimensions=8).data
        results = server.post("/v1/rerank", query=query, documents=TEXTS, top_n=2)["results"]
        assert (
            "writes no text" in server.post("/v1/completions", 400, prompt="a")["error"]["message"]
        )
    whole = np.array(json.loads(bitlens("embed", embedder, TEXTS[0]))[0][:8])
    np.testing.assert_allclose(short.embedding, whole / np.linalg.norm(whole), rtol=1e-5)
    assert [result["index"] for result in results] == [0, 2]
    np.testing.assert_allclose(
        [result["relevance_score"] for result in results], scores[[0, 2]], rtol=1e-6
    )

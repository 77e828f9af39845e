import json
import os
import re
import shutil

import gguf
import numpy as np
import openai
import pytest
from safetensors.numpy import save_file

from harness import RANDOM_MODEL, ROOT, Server, bitlens, direct_logprobs, write_scripted_model

PROMPT = [11, 52, 300, 7, 99]
LONG = {"max_tokens": 24, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    spellings = json.loads((RANDOM_MODEL / "tokenizer.json").read_text())["model"]["vocab"]
    euro = [spellings[byte] for byte in "\u00e2\u0124\u00ac"]  # E2 82 AC, in the byte alphabet.
    scripts = {"<end>": ["ok", "E", "N", "D"], "<ent>": ["ok", "E", "N", "T"], "<euro>": euro}
    with Server(write_scripted_model(tmp_path_factory.mktemp("model"), scripts)) as running:
        yield running


def test_lists_its_model(server):
    assert [model.id for model in server.client.models.list()] == ["tiny"]
    assert server.client.models.retrieve("tiny").max_model_len == 512
    with pytest.raises(openai.NotFoundError):
        server.client.models.retrieve("other")


def test_a_chat_equals_run(server):
    expected = bitlens("run", RANDOM_MODEL, "-p", "Hello", "-n", 20, "--temperature", 0)
    parts = [{"type": "text", "text": "Hello"}]
    reply = server.chat(parts, max_completion_tokens=20, temperature=0)
    assert reply.choices[0].message.content.splitlines() == expected[:-1].splitlines()


@pytest.mark.parametrize(("cue", "sent"), [("<end>", "ok"), ("<ent>", "okENT")])
def test_a_stop_string_is_held_back_until_it_is_decided(scripted, cue, sent):
    chunks = [chunk.choices[0] for chunk in scripted.complete(cue, stop="END", stream=True)]
    assert "".join(chunk.text for chunk in chunks) == sent
    assert [chunk.finish_reason for chunk in chunks][-2:] == [None, "stop"]
    assert scripted.complete(cue, stop=["x", "END"]).choices[0].text == sent
    assert scripted.complete(cue, stop="END", max_tokens=3).choices[0].text == "okEN"


def test_a_character_in_several_tokens_is_sent_whole(scripted):
    assert [chunk.choices[0].text for chunk in scripted.complete("<euro>", stream=True)] == [
        "€",
        "",
    ]
    scores = scripted.complete("<euro>", logprobs=0).choices[0].logprobs
    assert scores.tokens == [r"bytes:\xe2", r"bytes:\x82", r"bytes:\xac", "<|im_end|>"]


def test_a_stream_ends_with_the_usage(server):
    options = {"seed": 3, "max_tokens": 12, "n": 2}
    whole = server.chat(**options)
    *chunks, last = server.chat(**options, stream=True, stream_options={"include_usage": True})
    assert last.choices == [] and chunks[-1].choices[0].finish_reason
    counts = {"prompt_tokens", "completion_tokens", "total_tokens"}
    assert last.usage.model_dump(include=counts) == whole.usage.model_dump(include=counts)
    for choice in whole.choices:
        deltas = [c.choices[0].delta for c in chunks if c.choices[0].index == choice.index]
        assert [delta.role for delta in deltas if delta.role] == ["assistant"]
        assert "".join(delta.content or "" for delta in deltas) == choice.message.content
    create = server.client.completions.with_streaming_response.create
    with create(model="m", prompt="a", stream=True) as response:
        assert response.text().endswith("\n\ndata: [DONE]\n\n")


@pytest.mark.parametrize("more", [0, 1])
def test_echo_scores_the_prompt(server, tmp_path, more):
    expected = direct_logprobs(RANDOM_MODEL, PROMPT, tmp_path)
    reply = server.complete(PROMPT, echo=True, logprobs=1, max_tokens=more, temperature=0)
    scores = reply.choices[0].logprobs
    assert len(scores.tokens) == len(scores.top_logprobs) == len(scores.text_offset) == 5 + more
    assert scores.token_logprobs[0] is None and scores.top_logprobs[0] is None
    following = [*PROMPT[1:], expected[-1].argmax()][: 4 + more]
    assert scores.token_logprobs[1:] == pytest.approx(
        [expected[i, t] for i, t in enumerate(following)], abs=1e-5
    )
    assert [max(top.values()) for top in scores.top_logprobs[1:]] == pytest.approx(
        expected.max(1)[: 4 + more], abs=1e-5
    )
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (5, more)


def test_offsets_point_at_their_tokens(server):
    choice = server.complete("the cat sat", echo=True, logprobs=0, max_tokens=0).choices[0]
    for token, offset in zip(choice.logprobs.tokens, choice.logprobs.text_offset, strict=True):
        assert choice.text[offset:].startswith(token)


def test_chat_logprobs_list_the_likeliest(server):
    choice = server.chat(logprobs=True, top_logprobs=3, temperature=0, **LONG).choices[0]
    assert len(choice.logprobs.content) == 24
    for entry in choice.logprobs.content:
        likeliest = [other.logprob for other in entry.top_logprobs]
        assert likeliest == sorted(likeliest, reverse=True) and len(likeliest) == 3
        assert (entry.logprob, entry.bytes) == (likeliest[0], entry.top_logprobs[0].bytes)


def test_seeds_fix_each_choice_of_each_prompt(server):
    prompts = [PROMPT, PROMPT[::-1]]
    reply = server.complete(prompts, n=2, seed=-5, **LONG)
    alone = [
        server.complete(p, seed=seed, **LONG).choices[0].text for p in prompts for seed in (-5, -4)
    ]
    assert [choice.text for choice in reply.choices] == alone and len(set(alone)) == 4
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (10, 96)


def test_bias_penalties_and_cuts_change_the_draws(server):
    def tokens(**options):
        return (
            server.complete(PROMPT, logprobs=0, seed=1, **(LONG | options))
            .choices[0]
            .logprobs.tokens
        )

    greedy = tokens(temperature=0)
    assert tokens(top_p=0) == greedy != tokens()
    for cut in ({"top_k": 1}, {"min_p": 1}):
        assert tokens(extra_body={"ignore_eos": True} | cut) == greedy
    assert len(set(tokens(logit_bias={"70": 100}))) == 1
    assert tokens(temperature=0, logit_bias={"70": 30}, frequency_penalty=2).count(
        tokens(logit_bias={"70": 100})[0]
    ) in range(8, 20)
    assert len(set(tokens(presence_penalty=2, temperature=0))) > len(set(greedy))


def test_steering_is_kept_apart_in_the_prefix_cache(tmp_path):
    width = json.loads((RANDOM_MODEL / "config.json").read_text())["hidden_size"]
    vector = np.random.default_rng(0).normal(size=width).astype(np.float32)
    save_file({"blocks.0.hook_resid_post": 2 * vector}, tmp_path / "twice.safetensors")
    writer = gguf.GGUFWriter(tmp_path / "v.gguf", "controlvector")
    writer.add_tensor("direction.0", vector)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    flags = ["--steering", f"once={tmp_path}/v.gguf", "--steering", tmp_path / "twice.safetensors"]

    def run(server, steering):
        reply = server.complete(
            "the cat sat on the mat", temperature=0, logprobs=0, extra_body={"steering": steering}
        )
        choice = reply.choices[0]
        return (
            choice.text,
            *choice.logprobs.token_logprobs,
        ), reply.usage.prompt_tokens_details.cached_tokens

    asked = [None, "once", {"once": 2}, None, "twice"]
    with (
        Server(RANDOM_MODEL, *flags) as warm,
        Server(RANDOM_MODEL, *flags, "--cached-sequences", 0) as cold,
    ):
        replies, reused = zip(*[run(warm, steering) for steering in asked], strict=True)
        assert [run(cold, steering) for steering in asked] == [(reply, 0) for reply in replies]
        with pytest.raises(openai.BadRequestError, match=re.escape("[once, twice]")):
            run(warm, "thrice")
    assert len(set(replies)) == 3 and replies[2] == replies[4]
    assert [count > 0 for count in reused] == [False, False, False, True, True]
    options = ["--raw", "-p", "the cat sat on the mat", "-n", 16, "--temperature", 0]
    printed = bitlens(
        "run", RANDOM_MODEL, *options, "--steering", tmp_path / "v.gguf", "--steering-scale", 2
    )
    assert printed[:-1].splitlines() == replies[2][0].splitlines()


@pytest.mark.parametrize("device", os.environ.get("BITLENS_TEST_DEVICES", "").split())
def test_a_gpu_grows_copies_and_steers_as_the_cpu_does(device, tmp_path):
    save_file({"direction.0": np.ones(128, np.float32)}, tmp_path / "v.safetensors")
    flags = ["--math", "exact", "--dtype", "f32", "--steering", tmp_path / "v.safetensors"]
    prompts = [[*range(60), last] for last in (1, 2, 3)]
    scores = []
    for name in ("cpu", device):
        with Server(RANDOM_MODEL, *flags, "--device", name) as running:
            reply = running.complete(
                prompts, logprobs=0, temperature=0, max_tokens=8, extra_body={"steering": "v"}
            )
        assert reply.usage.prompt_tokens_details.cached_tokens == 120
        scores.append(
            [score for choice in reply.choices for score in choice.logprobs.token_logprobs]
        )
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)


def test_hints_change_nothing_and_replies_have_the_required_keys(server):
    options = {"max_tokens": 5, "temperature": 0, "logprobs": True}
    hints = {"metadata": {"a": "b"}, "modalities": ["text"], "service_tier": "auto"}
    hints |= {"prompt_cache_key": "a", "safety_identifier": "a"}
    choice = server.chat(**options, **hints).choices[0]
    assert choice == server.chat(**options).choices[0]
    assert "refusal" in choice.message.model_fields_set & choice.logprobs.model_fields_set
    streaming = {"stream": True, "stream_options": {"include_obfuscation": False}}
    pieces = [chunk.choices[0].delta.content or "" for chunk in server.chat(**options, **streaming)]
    assert "".join(pieces) == choice.message.content


def test_a_past_refusal_is_the_assistants_text(server):
    def reply_after(**turn):
        messages = [{"role": "assistant", **turn}, {"role": "user", "content": "Why?"}]
        return server.chat(messages=messages, max_tokens=3, logprobs=True, seed=1).choices

    expected = reply_after(content="No.")
    assert reply_after(refusal="No.") == expected != reply_after(content="")
    assert reply_after(content=[{"type": "refusal", "refusal": "No."}]) == expected


@pytest.mark.parametrize("family", ["qwen3-5", "gemma3-long"])
def test_a_chat_that_rewrites_its_last_turn_runs_only_two_turns(family, tmp_path):
    model = shutil.copytree(ROOT / "tests/fixtures/families" / family / "model", tmp_path / "model")
    letters = "abcdefghijklmnopqrstuvwxyz0123456789 .<>"
    vocabulary = {"type": "BPE", "vocab": {c: n for n, c in enumerate(letters)}, "merges": []}
    (model / "tokenizer.json").write_text(
        json.dumps({"model": vocabulary, "decoder": {"type": "Fuse"}})
    )
    (model / "chat_template.jinja").write_text(
        "{% for m in messages %}<{{ m.role[0] }}>{{ m.content }}.{% endfor %}<a>think."
    )
    options = {"max_tokens": 12, "seed": 3, "logprobs": True, "extra_body": {"ignore_eos": True}}
    messages, sizes = [], []
    with Server(model, "--batch-size", 8) as warm, Server(model, "--cached-sequences", 0) as cold:
        for turn in range(10):
            messages.append({"role": "user", "content": f"question {turn}"})
            reply = warm.chat(messages=messages, **options)
            sizes.append(reply.usage.prompt_tokens)
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})
        assert reply.choices == cold.chat(messages=messages[:-1], **options).choices
    assert reply.usage.prompt_tokens_details.cached_tokens >= sizes[-2] - len("think.")


def test_guesses_change_no_reply_and_show_in_the_metrics():
    options = {
        "max_tokens": 40,
        "temperature": 0,
        "logprobs": 2,
        "extra_body": {"ignore_eos": True},
    }
    with (
        Server(RANDOM_MODEL, "--draft", RANDOM_MODEL, "--draft-length", 4) as guessing,
        Server(RANDOM_MODEL, "--draft", "none") as plain,
    ):
        assert (
            guessing.complete(PROMPT, **options).choices
            == plain.complete(PROMPT, **options).choices
        )
        counts = guessing.metrics()
        assert counts["drafted_tokens_total"] >= counts["accepted_tokens_total"] > 20
        assert counts["steps_total"] < plain.metrics()["steps_total"] / 2

"""Activations and the logit lens over HTTP, against the Python package's."""

import base64

import numpy as np
import openai
import pytest
import torch

import bitlens
from harness import RANDOM_MODEL, ROOT, Server

NAMES = ["blocks.1.hook_resid_post", "blocks.0.attn.hook_pattern", "blocks.1.attn.hook_z"]
PROMPT = [token % 100 for token in range(3, 400, 3)]  # Longer than a step.


def array_of(entry):
    return np.frombuffer(base64.b64decode(entry["data"]), "<f4").reshape(entry["shape"])


@pytest.mark.parametrize("path", [RANDOM_MODEL, ROOT / "tests/fixtures/images/gemma3/model"])
@pytest.mark.parametrize("positions", [None, [120, 135]])
def test_internals_are_those_of_python(path, positions):
    with Server(path, "--dtype", "f32", "--math", "exact") as server:
        wish = {"activations": NAMES, "logit_lens": 3, "positions": positions, "ignore_eos": True}
        reply = server.complete(PROMPT, max_tokens=4, logprobs=0, seed=0, extra_body=wish)
    found = reply.internals
    tokens = [entry["id"] for entry in found["tokens"]]
    first, end = positions or (0, len(PROMPT) + 4)
    assert (tokens[:-4], found["positions"]) == (PROMPT, [first, end])

    model = bitlens.load(path, dtype="f32")
    _, cache = model.run_with_cache(torch.tensor([tokens[:end]]))
    for name in NAMES:
        expected = cache[name][0, :, first:] if "pattern" in name else cache[name][0, first:]
        np.testing.assert_array_equal(array_of(found["activations"][name]), expected.numpy())
    for layer, row in enumerate(found["logit_lens"]):
        logits = model(cache["resid_post", layer], start_at_layer=model.cfg.n_layers)
        logprobs = logits[0, first:].double().log_softmax(-1)
        top = [[other["logprob"] for other in cell["top_logprobs"]] for cell in row]
        np.testing.assert_allclose(top, logprobs.topk(3).values, atol=1e-5)
        assert [cell["id"] for cell in row[:-1]] == tokens[first + 1 : end]
    last_layer = found["logit_lens"][-1][len(PROMPT) - 1 - first]
    assert last_layer["logprob"] == reply.choices[0].logprobs.token_logprobs[0]


def test_a_reply_can_be_fed_back(server):
    drawn = server.chat(seed=1, max_tokens=5, extra_body={"logit_lens": True}).internals
    reply = [entry["id"] for entry in drawn["tokens"][drawn["prompt_tokens"] :]]
    chunks = server.chat(
        max_tokens=0, stream=True, extra_body={"logit_lens": True, "reply_tokens": reply}
    )
    assert list(chunks)[-1].internals == drawn


def test_a_seed_of_minus_one_is_random(server):
    texts = {server.complete("a", seed=-1, max_tokens=20).choices[0].text for _ in range(4)}
    assert len(texts) > 1


def test_internals_have_a_stated_size():
    with Server(RANDOM_MODEL, "-c", 4096) as server:
        for wish, words in [
            ({"activations": NAMES[1]}, "at most 8000000 values"),
            ({"activations": ["hook_embd"]}, "hook_embed"),
            ({"logit_lens": True, "n": 2}, "single"),
        ]:
            with pytest.raises(openai.BadRequestError, match=words):
                server.complete("a", max_tokens=4000, extra_body=wish)


def test_edits_are_those_of_hooks_and_stay_with_their_request():
    model = bitlens.load(RANDOM_MODEL, dtype="f32")
    vector = torch.linspace(-1, 1, model.cfg.d_model)

    def silence(z, hook):
        z[:, :, 1] = 0

    hooks = [
        ("blocks.1.attn.hook_z", silence),
        ("blocks.0.hook_resid_post", lambda x, hook: x + vector),
    ]
    edits = {
        "silenced_heads": [[1, 1]],
        "steering_vectors": [{"layer": 0, "vector": vector.tolist()}],
    }
    with Server(RANDOM_MODEL, "--dtype", "f32", "--math", "exact") as server:
        for wish, used in [({}, []), (edits, hooks), ({}, [])]:
            reply = server.complete(
                PROMPT, max_tokens=1, logprobs=0, temperature=0, extra_body=wish
            )
            logits = model.run_with_hooks(torch.tensor([PROMPT]), fwd_hooks=used)
            best = logits[0, -1].double().log_softmax(-1).max().item()
            assert reply.choices[0].logprobs.token_logprobs == [pytest.approx(best, abs=1e-6)]
        with pytest.raises(openai.BadRequestError, match="no head 99 in layer 1"):
            server.complete("a", extra_body={"silenced_heads": [[1, 99]]})

"""GPT-2 beside HookedTransformer.from_pretrained."""

import pytest
import torch
from torch.nn import functional
from transformer_lens import HookedTransformer

import bitlens
from cases import GPT2, PROMPT, assert_close
from dense_twin import assert_same_run, set_flags

TEXTS = [PROMPT, "Naïve café, 3 € — 你好", " x"]
PADDING = 50256


@pytest.fixture(scope="module", params=["unprocessed", "processed"])
def models(request, gpt2_folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = bitlens.load(GPT2)
    loader = HookedTransformer.from_pretrained_no_processing
    if request.param == "processed":
        model.enable_compatibility_mode()
        loader = HookedTransformer.from_pretrained
    original = AutoModelForCausalLM.from_pretrained(GPT2)
    tokenizer = AutoTokenizer.from_pretrained(GPT2, add_bos_token=True)
    return model, loader("gpt2", hf_model=original, tokenizer=tokenizer, device="cpu").eval()


@pytest.mark.parametrize(
    "flags", [(), ("use_split_qkv_input", "use_attn_result", "use_hook_mlp_in"), ("use_attn_in",)]
)
def test_every_hook_matches(models, flags):
    set_flags(models, flags)
    cache = assert_same_run(*models, PROMPT)
    assert len(cache) >= 17 * 12 + 6 + 12 * len(flags)
    set_flags(models)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padded_texts_match_at_every_position(models, side):
    model, twin = models
    assert_same_run(model, twin, TEXTS, padding_side=side)
    for per_token in (False, True):
        options = {"return_type": "loss", "loss_per_token": per_token, "padding_side": side}
        assert_close(model(TEXTS, **options), twin(TEXTS, **options))
    tokens = twin.to_tokens(TEXTS, padding_side=side)
    assert_close(model(tokens, padding_side=side), twin(tokens, padding_side=side))


def test_weights_match(models):
    model, twin = models
    for name in "W_E W_pos W_U b_U W_Q W_K W_V W_O b_Q b_K b_V b_O W_in W_out b_in b_out".split():
        assert_close(getattr(model, name), getattr(twin, name), name)
    for tokens in (" Mary", 7, torch.tensor([5]), torch.tensor([[1, 2, 3], [4, 5, 6]])):
        assert_close(*(each.tokens_to_residual_directions(tokens) for each in models))
    assert_close(*(each.accumulated_bias(5, mlp_input=True) for each in models))
    assert_close(*(each.OV[3, 4].AB for each in models))
    for key in "n_layers d_model n_heads d_head d_mlp n_ctx act_fn normalization_type".split():
        assert getattr(model.cfg, key) == getattr(twin.cfg, key)


def test_text_functions_match(models):
    model, twin = models
    for options in ({}, {"prepend_bos": False}, {"padding_side": "left"}):
        assert torch.equal(model.to_tokens(TEXTS, **options), twin.to_tokens(TEXTS, **options))
    tokens = twin.to_tokens(TEXTS)
    assert model.to_str_tokens(TEXTS) == twin.to_str_tokens(TEXTS)
    assert model.to_str_tokens(tokens[1]) == twin.to_str_tokens(tokens[1])
    for given in (tokens, tokens[0], tokens[0, 3]):
        assert model.to_string(given) == twin.to_string(given)
    assert model.get_token_position(" John", PROMPT, "last") == 10


def test_greedy_generation_matches_under_a_hook(models):
    def steer(residual, hook):
        residual[..., :200] += 2

    texts = []
    for each in models:
        with each.hooks([("blocks.6.hook_resid_pre", steer)]):
            texts.append(each.generate([PROMPT, "Once upon"], 6, do_sample=False, verbose=False))
    assert texts[0] == texts[1]
    assert texts[0] != models[0].generate([PROMPT, "Once upon"], 6, do_sample=False)


def gradients(model, tokens):
    """Each point's sum over its calls, as the twin runs ln1 once for each of q, k and v."""
    sums = {}

    def add_up(gradient, hook):
        sums[hook.name] = sums.get(hook.name, 0) + gradient

    with torch.enable_grad(), model.hooks(bwd_hooks=[(lambda name: True, add_up)]):
        # In f32, torch's log-softmax alone moves some of the twin's gradients by 1e-3.
        logits = model(tokens, padding_side="left").double()
        is_text = tokens[:, 1:] != PADDING
        functional.cross_entropy(logits[:, :-1][is_text], tokens[:, 1:][is_text]).backward()
    return sums


@pytest.mark.parametrize(
    "flags", [(), ("use_split_qkv_input", "use_attn_result", "use_hook_mlp_in")]
)
def test_every_gradient_matches(models, flags):
    set_flags(models, flags)
    tokens = models[1].to_tokens(TEXTS[:2], padding_side="left")
    found, expected = (gradients(each, tokens) for each in models)
    set_flags(models)
    assert len(expected) >= 17 * 12 + 4 + 12 * len(flags)
    is_padding = (tokens == PADDING) & (tokens.roll(-1, dims=1) == PADDING)  # The BOS follows.
    for name, reference in expected.items():
        if "attn_scores" in name:  # The twin's softmax gives NaN for a query that sees no key.
            reference = reference.masked_fill(is_padding[:, None, :, None], 0)
        assert_close(found[name], reference, name)


def test_a_cache_has_the_gradients_of_the_loss(models):
    with torch.enable_grad():
        found, expected = (
            each.run_with_cache(PROMPT, return_type="loss", incl_bwd=True)[1] for each in models
        )
    assert set(found) == set(expected)
    assert_close(found["hook_embed_grad"], expected["hook_embed_grad"])

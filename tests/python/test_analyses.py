"""TransformerLens's own tools and circuitsvis, unmodified, on a bitlens model.

./dev runs this file with transformer-lens 4 and with 3.
"""

import circuitsvis
import pytest
import torch
import transformer_lens
from transformer_lens import head_detector, patching, utilities

import bitlens
from cases import GPT2, PROMPT, assert_close, load_case, random_tokens

IS_VERSION_3 = "HookedTransformer" in transformer_lens.__all__


@pytest.fixture(scope="module")
def gpt2(gpt2_folder):
    model = bitlens.load(GPT2)
    model.enable_compatibility_mode()
    return model


def test_prompt_gives_the_published_figures(gpt2, capsys):
    utilities.test_prompt(PROMPT, " Mary", gpt2)
    assert "Top 0th token. Logit: 18.09 Prob: 70.07% Token: | Mary|" in capsys.readouterr().out


def test_attribution_adds_up_to_the_logit_difference(gpt2):
    logits, cache = gpt2.run_with_cache(PROMPT)
    assert isinstance(cache, transformer_lens.ActivationCache)
    mary, john = gpt2.to_single_token(" Mary"), gpt2.to_single_token(" John")
    expected = (logits[:, -1] - gpt2.b_U)[:, mary] - (logits[:, -1] - gpt2.b_U)[:, john]
    for stack in (
        cache.decompose_resid(pos_slice=-1),
        cache.get_full_resid_decomposition(pos_slice=-1),
        cache.stack_head_results(pos_slice=-1, incl_remainder=True),
    ):
        assert_close(cache.logit_attrs(stack, " Mary", " John", pos_slice=-1).sum(0), expected)
    lens = cache.accumulated_resid(incl_mid=True, apply_ln=True)
    assert_close(gpt2.unembed(lens[-1]), logits)


def test_the_previous_token_head_is_found_and_drawn(gpt2):
    scores = head_detector.detect_head(gpt2, PROMPT, "previous_token_head")
    assert divmod(int(scores.argmax()), 12) == (4, 11)
    _, cache = gpt2.run_with_cache(PROMPT, remove_batch_dim=True)
    tokens = gpt2.to_str_tokens(PROMPT)
    page = circuitsvis.attention.attention_patterns(tokens=tokens, attention=cache["pattern", 4])
    assert "AttentionPatterns" in str(page) and " milk" in str(page)


@pytest.mark.parametrize(
    "case",
    ["models/llama-gguf-q4-k-m", "models/gemma2-mlx-mixed", "families/gpt-neox", "families/jamba"],
)
def test_decompositions_add_up_to_the_residual(case):
    model = load_case(case)
    model.enable_compatibility_mode()
    _, cache = model.run_with_cache(random_tokens(model, 2, 6))
    assert_close(cache.decompose_resid().sum(0), cache["resid_post", -1])
    # Version 3 knows neither norms after a branch nor layers without attention.
    if not IS_VERSION_3 or not ("gemma2" in case or "jamba" in case):
        full = cache.get_full_resid_decomposition(expand_neurons="jamba" not in case)
        assert_close(full.sum(0), cache["resid_post", -1])


@pytest.mark.parametrize(
    "family", ["granite", "qwen3-5", "lfm2-moe", "nemotron-h", "granite-hybrid", "deepseek-v3"]
)
def test_decompositions_of_other_layers_add_up_or_say_why_not(family):
    model = load_case(f"families/{family}")
    model.enable_compatibility_mode()
    _, cache = model.run_with_cache(random_tokens(model, 2, 6))
    cache = cache.apply_slice_to_batch_dim((0, 1))
    expected = cache["resid_post", -1]
    if not IS_VERSION_3 or family != "nemotron-h":
        assert_close(cache.decompose_resid().sum(0), expected)
    if IS_VERSION_3 and family != "deepseek-v3":
        with pytest.raises(NotImplementedError, match="needs transformer-lens 4"):
            cache.get_full_resid_decomposition()
        return
    assert_close(cache.get_full_resid_decomposition(expand_neurons=False).sum(0), expected)
    if model.cfg.num_experts:
        with pytest.raises(NotImplementedError, match="has experts"):
            cache.get_full_resid_decomposition()
    else:
        assert_close(cache.get_full_resid_decomposition().sum(0), expected)


@pytest.mark.skipif(IS_VERSION_3, reason="logit_lens came with version 4")
@pytest.mark.parametrize("case", ["models/gemma2-mlx-mixed", "families/cohere2"])
def test_the_logit_lens_ends_in_the_models_prediction(case):
    model = load_case(case)
    logits, cache = model.run_with_cache(random_tokens(model, 2, 5))
    assert_close(cache.logit_lens(positions=None).values[-1], logits)


def test_patching_functions_agree_with_sweeps(model):
    clean, corrupted = random_tokens(model, 2, 4), random_tokens(model, 2, 4, seed=1)
    corrupted[:, 0] = clean[:, 0]
    _, cache = model.run_with_cache(clean)

    def metric(logits):
        return logits[:, -1, 5].mean() + logits[:, 1, 7].mean()

    def ours(activation, by):
        return bitlens.sweep(model, corrupted, cache, metric, activation, by, progress=False).values

    blocks = patching.get_act_patch_block_every(model, corrupted, cache, metric)
    for found, name in zip(blocks, ("resid_pre", "attn_out", "mlp_out"), strict=True):
        assert torch.equal(found, ours(name, "position")), name
    for function, by in (
        (patching.get_act_patch_attn_head_all_pos_every, "head"),
        (patching.get_act_patch_attn_head_by_pos_every, "position_and_head"),
    ):
        heads = function(model, corrupted, cache, metric)
        for found, name in zip(heads, ("z", "q", "k", "v", "pattern"), strict=True):
            expected = ours(name, by)
            assert torch.equal(found[..., : expected.shape[-1]], expected), name

"""Gradients beside transformers' autograd, and passes with them beside the engine's own."""

import json
import warnings

import pytest
import torch

import bitlens
from cases import FIXTURES, GPUS, KINDS, assert_close, load_case, path_of, pinned, random_tokens
from transformers_twin import decoder_layers, gradients_into, transformers_twin

pytestmark = pytest.mark.usefixtures("gradients")

Z = "blocks.1.attn.hook_z"
RESIDUAL = "blocks.0.hook_resid_post"
FAMILIES = [f"families/{path.name}" for path in sorted((FIXTURES / "families").iterdir())]
# transformers reads few families from GGUF, so their twins in safetensors stand for the others.
COMPARED = [case for case in FAMILIES if not case.endswith("gguf")] + [
    "models/gpt2-bnb-nf4",
    "models/gemma2-mlx-mixed",
    "models/llama-gguf-q4-k-m",
    "models/llama-mlx-mixed-4-8",
    "models/qwen3-mlx-qkv-bits-groups",
]
PICTURES = [FIXTURES / "images/wide.png", FIXTURES / "images/tall.png"]


def metric(logits):
    return (logits * torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))).sum()


def gradients_of(model, input, names_filter=None, **options):
    cache, forward, backward = model.get_caching_hooks(names_filter, incl_bwd=True)
    metric(model.run_with_hooks(input, fwd_hooks=forward, bwd_hooks=backward, **options)).backward()
    return cache


def set_every_flag(model):
    model.set_ungroup_grouped_query_attention(model.cfg.family != "olmo3")
    model.cfg.use_split_qkv_input = model.cfg.use_attn_result = model.cfg.use_hook_mlp_in = True


def disturb(activation, hook):
    if activation.is_floating_point():
        noise = torch.rand(activation.shape, generator=torch.Generator().manual_seed(1))
        return activation * (0.98 + 0.04 * noise)


def assert_same_caches(found, expected):
    assert set(found) == set(expected)
    for name in expected:
        assert_close(found[name], expected[name], name)


@pytest.mark.parametrize("case", COMPARED)
def test_each_layers_gradient_is_that_of_transformers(case):
    model = load_case(case)
    tokens = pinned(case)[0][:, : min(40, model.cfg.n_ctx)]
    twin = transformers_twin(path_of(case))
    expected = gradients_into(
        decoder_layers(twin), lambda: metric(twin(tokens, use_cache=False).logits)
    )
    found = gradients_of(model, tokens, lambda name: name.endswith("resid_pre"))
    for layer, gradient in enumerate(expected):
        assert_close(found[f"blocks.{layer}.hook_resid_pre_grad"], gradient, f"layer {layer}")


@pytest.mark.parametrize("case", dict.fromkeys(FAMILIES + KINDS))
def test_every_point_has_the_engines_activation_and_a_gradient(case):
    model = load_case(case, context=37)
    tokens = random_tokens(model, 3, 37)
    mask = torch.ones_like(tokens)
    mask[0, :5] = mask[1, -4:] = mask[1, 9] = 0
    expected = model(tokens, attention_mask=mask)
    assert_close(model.requires_grad_()(tokens, attention_mask=mask), expected)

    set_every_flag(model)
    model.enable_compatibility_mode()
    model.add_hook(lambda name: True, disturb)
    _, expected = model.requires_grad_(False).run_with_cache(tokens, attention_mask=mask)
    found = gradients_of(model, tokens, attention_mask=mask)
    for name, activation in expected.items():
        assert_close(found[name], activation, name)
        if activation.is_floating_point() and activation.numel():
            gradient = found[f"{name}_grad"]
            assert gradient.shape == activation.shape and gradient.isfinite().all(), name
            assert gradient.any(), name


@pytest.mark.parametrize("case", ["images/gemma3", "images/qwen3-vl"])
def test_gradients_reach_the_pixels(case):
    model = load_case(case)
    prompt = model.vision.prompt(
        json.loads((FIXTURES / case / "case.json").read_text())["prompt"], PICTURES
    )
    names = model.vision.hook_names() + list(model.run_with_cache(prompt)[1])
    _, expected = model.run_with_cache(prompt, names_filter=names)
    found = gradients_of(model, prompt, names)
    for name in names:
        assert_close(found[name], expected[name], name)

    gradient = found["vision.hook_pixels_grad"]
    step = 0.02 * gradient / gradient.norm()
    ends = [
        metric(
            model.run_with_hooks(
                prompt, fwd_hooks=[("vision.hook_pixels", lambda x, hook, s=s: x + s)]
            )
        )
        for s in (step, -step)
    ]
    assert float(ends[0] - ends[1]) / 0.04 == pytest.approx(float(gradient.norm()), rel=0.02)


def test_padding_changes_no_gradient():
    model = load_case("families/qwen3-next")
    tokens = random_tokens(model, 1, 9)

    def gradient(tokens, mask):
        cache, _, hooks = model.get_caching_hooks("hook_embed", incl_bwd=True)
        metric(model.run_with_hooks(tokens, attention_mask=mask, bwd_hooks=hooks)[:, -1]).backward()
        return cache["hook_embed_grad"]

    padded = gradient(torch.cat([tokens[:, :3], tokens], dim=1), (torch.arange(12) >= 3)[None])
    assert_close(padded[:, 3:], gradient(tokens, None))
    assert not padded[:, :3].any()


@pytest.mark.filterwarnings("ignore:.*calls its hooks again")
@pytest.mark.parametrize("math", ["exact", "fast"])
def test_a_vector_in_a_hook_gets_the_exact_gradient(model, math):
    tokens, calls = random_tokens(model, 2, 6), []
    vector = torch.zeros(model.cfg.d_model, requires_grad=True)

    def halve(z, hook):
        calls.append(hook.name)
        z *= 0.5

    hooks = [("blocks.0.attn.hook_z", halve), (RESIDUAL, lambda x, hook: x + vector)]
    other = load_case("models/llama-mlx-mixed-4-8", math=math)
    metric(other.run_with_hooks(tokens, fwd_hooks=hooks)).backward()
    assert len(calls) == (1 if math == "exact" else 2)
    with model.hooks(hooks[:1]):
        assert_close(vector.grad, gradients_of(model, tokens)[f"{RESIDUAL}_grad"].sum(dim=(0, 1)))


def test_a_hook_that_changes_what_it_kept_spoils_no_later_gradient(model):
    tokens, kept = random_tokens(model, 2, 6), []
    vector = torch.zeros(model.cfg.d_model, requires_grad=True)
    hooks = [
        (RESIDUAL, lambda x, hook: kept.append(x)),
        (Z, lambda z, hook: kept[0].zero_().sum() + z),
        ("blocks.1.hook_mlp_out", lambda x, hook: x + vector),
    ]
    assert_close(model.run_with_hooks(tokens, fwd_hooks=hooks), model(tokens))


def test_long_attention_has_the_gradients_of_a_hooked_pattern(model):
    tokens = random_tokens(model, 2, 140)
    mask = (torch.arange(140) >= torch.tensor([[0], [7]])).long()
    names = ["hook_embed"], lambda name: name.endswith(("hook_embed", "pattern"))
    assert_close(
        *(gradients_of(model, tokens, own, attention_mask=mask)["hook_embed_grad"] for own in names)
    )


def test_second_derivatives_are_the_slopes_of_gradients(model):
    tokens = random_tokens(model, 1, 5)
    residual = model(tokens, stop_at_layer=1)
    step = 0.01 * residual.flip(-1)

    def loss(residual):
        return model(residual, "loss", start_at_layer=1, tokens=tokens)

    ends = [torch.autograd.functional.vjp(loss, residual + own)[1] for own in (step, -step)]
    assert_close(
        torch.autograd.functional.vhp(loss, residual, step)[1],
        (ends[0] - ends[1]) / 2,
        tolerance=0.01,
    )


def test_torchs_threads_give_the_bits_of_the_engines_own():
    model, before, found = (
        load_case("models/llama-gguf-q4-k-m", threads=2),
        torch.get_num_threads(),
        [],
    )
    tokens = random_tokens(model, 1, 4)
    for threads in 1, 2, before:
        torch.set_num_threads(threads)
        found.append(gradients_of(model, tokens, "hook_embed")["hook_embed_grad"])
    assert torch.equal(found[0], found[1])


def test_a_call_that_needs_no_gradient_stays_in_the_engine(model):
    tokens = random_tokens(model, 2, 6)
    logits = model.run_with_hooks(tokens, fwd_hooks=[(Z, lambda z, hook: z.numpy().fill(0))])
    with torch.no_grad(), model.hooks(bwd_hooks=[(Z, pytest.fail)]):
        expected = model.run_with_hooks(tokens, fwd_hooks=[(Z, lambda z, hook: z * 0)])
    assert torch.equal(logits, expected) and not logits.requires_grad


def test_backward_hooks_edit_and_detach_stops(model):
    tokens = random_tokens(model, 2, 6)
    plain = gradients_of(model, tokens)
    for edit in lambda g, hook: 2 * g, lambda g, hook: (2 * g,), lambda g, hook: g.mul_(2):
        model.add_hook(RESIDUAL, edit, dir="bwd", level=3)
        assert_close(gradients_of(model, tokens)["hook_embed_grad"], 2 * plain["hook_embed_grad"])
        model.reset_hooks(level=2)
        assert len(model.hook_dict[RESIDUAL].bwd_hooks) == 1
        model.reset_hooks(direction="bwd", level=3)

    # The residual shares this gradient, and must keep its own.
    with model.hooks(bwd_hooks=[("blocks.0.hook_mlp_out", lambda g, hook: g.zero_())]):
        zeroed = gradients_of(model, tokens)
    with model.hooks([("blocks.0.hook_mlp_out", lambda x, hook: x.detach())]):
        detached = gradients_of(model, tokens)
    assert "blocks.0.mlp.hook_post_grad" not in detached
    for found in zeroed, detached:
        assert_close(found["blocks.0.hook_resid_mid_grad"], plain[f"{RESIDUAL}_grad"])


def test_autograds_own_ways(model):
    tokens, kept = random_tokens(model, 2, 6), []
    expected = gradients_of(model, tokens)
    model.requires_grad_()
    logits = model.run_with_hooks(tokens, fwd_hooks=[(Z, lambda z, hook: kept.append(z))])
    for retains in True, False:
        (found,) = torch.autograd.grad(metric(logits), kept, retain_graph=retains)
        assert_close(found, expected[f"{Z}_grad"])

    model.requires_grad_(False)
    residual = model(tokens, stop_at_layer=1).requires_grad_()
    metric(model(residual, start_at_layer=1)).backward()
    assert_close(residual.grad, expected[f"{RESIDUAL}_grad"])

    loss, cache = model.run_with_cache(tokens, return_type="loss", incl_bwd=True)
    logits = cache["unembed.hook_out"].requires_grad_()
    assert_close(
        cache["unembed.hook_out_grad"], *torch.autograd.grad(model.loss_fn(logits, tokens), logits)
    )
    with pytest.raises(ValueError, match='return_type="loss"'):
        model.run_with_cache(tokens, incl_bwd=True)
    with pytest.raises(bitlens.Error, match="finite logits"):
        model.requires_grad_().run_with_hooks(
            tokens, fwd_hooks=[(Z, lambda z, hook: z * torch.nan)]
        )


def test_a_mask_on_head_results_gets_the_gradient_of_one_on_z(model):
    model.set_use_attn_result(True)
    tokens, found = random_tokens(model, 2, 6), []
    for name in Z, "blocks.1.attn.hook_result":
        mask = torch.linspace(0.5, 1, model.cfg.n_heads)[:, None].requires_grad_()
        with model.hooks([(name, lambda x, hook, mask=mask: x * mask)]):
            found.append((gradients_of(model, tokens)["hook_embed_grad"], mask.grad))
    for by_z, by_result in zip(*found, strict=True):
        assert_close(by_result, by_z)


def test_a_metric_of_one_position_has_the_gradient_of_a_dense_one(gpt2_folder):
    model = bitlens.load(gpt2_folder, quantize="q4_0")

    def gradient(elsewhere):
        cache, _, hooks = model.get_caching_hooks("hook_embed", incl_bwd=True)
        logits = model.run_with_hooks("The cat sat", bwd_hooks=hooks)
        (-logits[0, 2, 7] + elsewhere * logits[..., 0].sum()).backward()
        return cache["hook_embed_grad"]

    assert_close(gradient(0), gradient(1e-12))


@pytest.mark.parametrize("case", ["families/gemma4-gguf", "families/qwen3-next"])
def test_recomputing_keeps_less_and_calls_no_hook_again(case):
    model = load_case(case)
    tokens, calls, sizes = random_tokens(model, 2, 12), [], []
    model.add_hook(lambda name: name.endswith("0.hook_mlp_out"), lambda x, hook: calls.append(1))
    found = []
    for model.recompute_layers in False, True:
        sizes.append(0)

        def count(tensor):
            sizes[-1] += tensor.numel()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            found.append(gradients_of(model, tokens, lambda name: name.endswith("resid_pre")))
    assert_same_caches(*found)
    assert len(calls) == 2 and sizes[1] < sizes[0] / 4


def test_half_precision_warns_once():
    model = load_case("models/llama-mlx-mixed-4-8", dtype="bf16")
    tokens = random_tokens(model, 1, 4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            found = gradients_of(model, tokens)
            bitlens.sweep(
                model, tokens, tokens.flip(1), metric, "resid_pre", "layer", progress=False
            )
    assert ["bf16" in str(warning.message) for warning in caught] == [True, True]
    assert_same_caches(found, gradients_of(load_case("models/llama-mlx-mixed-4-8"), tokens))


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_gives_the_cpus_gradients(model, device):
    other = load_case("models/llama-mlx-mixed-4-8", device=device)
    for each in model, other:
        set_every_flag(each)
    assert_same_caches(*(gradients_of(each, [1, 2, 3]) for each in (other, model)))

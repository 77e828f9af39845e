import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import bitlens
from cases import KINDS, assert_close, load_case, pinned, random_tokens

Z = "blocks.1.attn.hook_z"


def double(activation, hook):
    activation *= 2


def test_a_quantized_kv_cache_is_close_and_hooks_change_no_bit():
    case = "models/llama-mlx-4bit"
    tokens, expected = pinned(case)
    model = load_case(case, kv_dtype="q8_0")
    logits = model(tokens)
    assert 1e-4 < (logits - expected).norm() / expected.norm() < 0.05
    assert torch.equal(model.run_with_cache(tokens)[0], logits)


@pytest.mark.parametrize("case", KINDS)
def test_a_cache_has_every_name_and_changes_no_bit(case):
    tokens, expected = pinned(case)
    model = load_case(case, context=tokens.shape[1])
    plain = model(tokens)
    assert_close(plain[:, -1], expected[:, -1])
    model.set_ungroup_grouped_query_attention(True)
    for flag in ("split_qkv_input", "attn_in", "attn_result", "hook_mlp_in"):
        getattr(model, f"set_use_{flag}")(True)
    logits, cache = model.run_with_cache(tokens)
    assert torch.equal(logits, plain)
    assert set(cache) == set(model.hook_dict)

    model.enable_compatibility_mode()
    assert_close(model(tokens).log_softmax(-1), plain.log_softmax(-1))
    model.enable_compatibility_mode(no_processing=True)
    assert torch.equal(model(tokens), plain)


@pytest.mark.parametrize("name", [Z, "blocks.1.hook_k_input", "blocks.1.attn.hook_result"])
def test_editing_and_replacing_agree_and_a_kept_tensor_stays(model, name):
    model.cfg.use_split_qkv_input = model.cfg.use_attn_result = True
    tokens, kept = random_tokens(model, 2, 5), []

    def replace(activation, hook):
        kept.append(activation)
        return (activation.double() ** 2).transpose(0, 1).contiguous().transpose(0, 1)

    replaced = model.run_with_hooks(tokens, fwd_hooks=[(name, replace)])
    edited = model.run_with_hooks(tokens, fwd_hooks=[(name, lambda values, hook: values.square_())])
    assert torch.equal(replaced, edited) and not torch.equal(edited, model(tokens))
    assert torch.equal(kept[0], model.run_with_cache(tokens)[1][name])


def test_tensors_are_shared_and_outlive_the_model():
    model = load_case("models/llama-mlx-4bit")
    seen = []
    model.add_hook(Z, lambda z, hook: seen.append(z.data_ptr()))
    logits, cache = model.run_with_cache([1, 2, 3], return_cache_object=False)
    assert seen == [cache[Z].data_ptr()]
    assert logits.data_ptr() == cache["unembed.hook_out"].data_ptr()
    copies = {name: values.clone() for name, values in cache.items()}
    model([4, 5, 6])
    del model
    gc.collect()
    assert all(torch.equal(cache[name], copies[name]) for name in copies)


def test_hooks_come_and_go_in_order(model):
    calls = []

    def note(label):
        return lambda activation, hook: calls.append(f"{label}{hook.layer()}")

    def run(**options):
        calls.clear()
        model.run_with_hooks([1, 2], **options)
        return " ".join(calls)

    model.add_hook(Z, note("a"))
    model.add_hook(Z, note("b"), prepend=True)
    model.add_perma_hook(lambda name: name.endswith("0.hook_mlp_out"), note("p"))
    with model.hooks([("blocks.1.attn.o.hook_in", note("c"))]):
        assert run(fwd_hooks=[(Z, note("d"))]) == "p0 b1 a1 c1 d1"
    assert run(fwd_hooks=[(Z, note("e"))], reset_hooks_end=False) == "p0 b1 a1 e1"
    model.blocks[2].attn.hook_z.add_hook(note("f"))
    assert run() == "p0 b1 a1 e1 f2"
    model.reset_hooks()
    assert run() == "p0"
    model.reset_hooks(including_permanent=True)
    assert run() == ""


def test_a_cache_takes_filters_and_slices(model):
    tokens = random_tokens(model, 1, 6)
    _, whole = model.run_with_cache(tokens)
    names = [Z, "blocks.0.attn.hook_pattern"]
    for wanted in (names, lambda name: name in names):
        nothing, cache = model.run_with_cache(
            tokens, names_filter=wanted, pos_slice=-1, remove_batch_dim=True, return_type=None
        )
        assert nothing is None and set(cache) == set(names)
        assert torch.equal(cache["z", 1], whole[Z][0, -1:])
        assert torch.equal(cache["pattern", 0], whole["pattern", 0][0, :, -1:])


def test_caching_hooks_and_aliases_give_the_same_activations(model):
    record, hooks, _ = model.to("cpu").get_caching_hooks("blocks.0.hook_resid_pre")
    model.run_with_hooks([1, 2], fwd_hooks=hooks)
    attached = model.add_caching_hooks("hook_embed")
    _, cache = model.run_with_cache([1, 2], names_filter=["blocks.0.hook_in"])
    for found in (
        record["blocks.0.hook_resid_pre"],
        attached["hook_embed"],
        cache["blocks.0.hook_in"],
    ):
        assert torch.equal(found, model.embed(torch.tensor([[1, 2]])))


def test_a_long_text_is_cut_with_a_warning():
    model = load_case("models/llama-mlx-4bit", context=8)
    with pytest.warns(UserWarning, match="cut to the context of 8"):
        assert model("the cat " * 20).shape[1] == 8


def test_a_cache_works_without_transformer_lens(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformer_lens", None)
    _, cache = model.run_with_cache([1, 2])
    assert cache["z", -3] is cache["z1"] is cache[Z]
    assert cache["scale", 0, "ln1"] is cache["blocks.0.ln1.hook_scale"]
    with pytest.raises(AttributeError, match="transformer-lens"):
        cache.decompose_resid()


def test_layers_can_be_run_apart(model):
    tokens = random_tokens(model, 2, 7)
    mask = torch.ones_like(tokens)
    mask[0, :3] = 0
    whole = model(tokens, "both", attention_mask=mask)
    residual = model(tokens, stop_at_layer=1, attention_mask=mask)
    residual = model(residual, start_at_layer=1, stop_at_layer=-1, attention_mask=mask)
    rest = model(residual, "both", start_at_layer=-1, tokens=tokens, attention_mask=mask)
    assert torch.equal(rest.logits, whole.logits) and rest.loss == whole.loss
    assert torch.equal(whole.logits[:1, 3:], model(tokens[:1, 3:]))


def fail(activation, hook):
    raise ZeroDivisionError("mine")


@pytest.mark.parametrize(
    ("hook", "error", "message"),
    [
        ((Z, fail), ZeroDivisionError, "mine"),
        ((Z, lambda z, hook: z[:, :1]), ValueError, r"\[1, 1, 4, 32\]; expected \[1, 3, 4, 32\]"),
        ((Z, lambda z, hook: z.mT), ValueError, "shape"),
        ((Z, lambda z, hook: 3), TypeError, "returned int"),
        ((Z, lambda z, hook: z * torch.nan), bitlens.Error, "a hook may have"),
        ((Z, None), TypeError, "a function"),
        (("blocks.1.hook_z", double), KeyError, "nearest are blocks.1.attn.hook_z"),
        (("blocks.9.hook_resid_pre", double), bitlens.Error, "blocks.0.hook_resid_pre"),
        (("blocks.1.hook_q_input", double), KeyError, "use_split_qkv_input"),
    ],
)
def test_a_bad_hook_raises_and_leaves_the_model_usable(model, hook, error, message):
    before = model([1, 2, 3])
    with pytest.raises(error, match=message):
        model.run_with_hooks([1, 2, 3], fwd_hooks=[(Z, double), hook])
    with pytest.raises(error, match=message), model.hooks([(Z, double), hook]):
        model([1, 2, 3])
    assert torch.equal(model([1, 2, 3]), before)


def test_torchs_module_hooks_are_refused(model):
    for call in (
        lambda: model.hook_embed.register_full_backward_hook(double),
        lambda: model.blocks[0].mlp.register_forward_hook(double),
    ):
        with pytest.raises(NotImplementedError, match="not supported"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(torch.tensor([[1.5]])), "integer tokens"),
        (lambda model: model([2**32 + 1]), "outside the vocabulary"),
        (lambda model: model([-1]), "outside the vocabulary"),
        (lambda model: model([]), r"\[batch, pos\]"),
        (lambda model: model("", prepend_bos=False), "no tokens"),
        (lambda model: model([1] * 513), "context of 512"),
        (lambda model: model([[1, 2]], attention_mask=[[1], [1]]), "one batch and length"),
        (lambda model: model([1], start_at_layer=1), "takes a residual"),
        (lambda model: model([1], "logit"), "found 'logit'"),
        (lambda model: model.set_use_attn_in(True), "ungroup"),
        (lambda model: model.to_single_token("many words here"), "not a single token"),
        (lambda model: load_case("models/llama-mlx-4bit", dtype="f8"), "dtype to be one of"),
        (lambda model: load_case("models/llama-mlx-4bit", dtype="q8_0"), "dtype to be one of"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises((bitlens.Error, ValueError, TypeError), match=message):
        call(model)
    assert model([1]).isfinite().all()


def test_threads_and_nested_calls_keep_their_own_hooks(model):
    tokens = random_tokens(model, 2, 9)

    def scaled(factor):
        def hook(z, hook):
            model(tokens[:1, :2])
            return z * factor

        return model.run_with_hooks(tokens, fwd_hooks=[(Z, hook)])

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(scaled, range(12)))
    assert all(torch.equal(logits, scaled(factor)) for factor, logits in enumerate(together))


def test_python_runs_while_the_engine_does(model):
    """With no timed switches, the other thread can run only if the engine gives up the GIL."""
    go, state, seen = threading.Event(), ["before"], []
    watcher = threading.Thread(target=lambda: go.wait() and seen.append(state[0]))
    watcher.start()
    tokens = random_tokens(model, 16, 256).int().numpy()
    batch = bitlens._core.Batch(
        model.engine, model.cfg.hook_options(), model.weights.adjustments, 0
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        state[0] = "running"
        go.set()
        for _ in range(50):
            if not seen:
                batch.run(16, tokens, None, None, 0, None, bitlens._core.Output.nothing)
        state[0] = "after"
        watcher.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == ["running"]


def test_a_pickled_model_keeps_its_settings():
    model = load_case("models/gpt2-bnb-nf4", math="fast")
    model.enable_compatibility_mode()
    model.set_use_attn_result(True)
    copy = pickle.loads(pickle.dumps(model))
    name = "blocks.0.attn.hook_result"
    assert torch.equal(*(each.run_with_cache([1, 2])[1][name] for each in (model, copy)))

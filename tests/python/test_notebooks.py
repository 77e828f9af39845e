"""What notebooks expect of a model, its tokenizer and its weights."""

import copy
import pickle
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoTokenizer

import bitlens
from cases import GPT2, assert_close, copy_case, edit_json, load_case, random_tokens

TEMPLATE = """{% for m in messages %}{{ m.role }}: {{ m.content }}.
{% endfor %}{{ 'A:' if add_generation_prompt }}"""
MESSAGES = [{"role": "user", "content": "the cat"}, {"role": "assistant", "content": "sat"}]
RESIDUAL = "blocks.1.hook_resid_pre"


def test_the_tokenizer_answers_as_transformers_does(gpt2_folder):
    model = bitlens.load(gpt2_folder)
    ours = pickle.loads(pickle.dumps(model.tokenizer))
    theirs = AutoTokenizer.from_pretrained(GPT2, pad_token="<|endoftext|>")
    texts = ["Naïve café", " x"]
    for call in (
        lambda t: dict(t(texts[0])),
        lambda t: dict(t(texts, truncation=True, max_length=2)),
        lambda t: dict(t(texts, padding="max_length", max_length=7, padding_side="left")),
        lambda t: t(texts, padding=True, return_tensors="pt").to("cpu").attention_mask.tolist(),
        lambda t: t.tokenize(texts[0]),
        lambda t: (t.convert_ids_to_tokens(262), t.convert_ids_to_tokens([1, 50256])),
        lambda t: t.convert_tokens_to_ids(["Ġthe", "a"]),
        lambda t: t.get_vocab(),
        lambda t: t.convert_tokens_to_string(t.tokenize(texts[0])),
        lambda t: t.encode(texts[0], return_tensors="pt").tolist(),
        lambda t: setattr(t, "pad_token", "!") or t(texts, padding=True).input_ids,
        lambda t: dict(
            t.apply_chat_template(MESSAGES, chat_template=TEMPLATE, add_generation_prompt=True)
        ),
        lambda t: t.apply_chat_template(
            [MESSAGES], chat_template=TEMPLATE, tokenize=False, continue_final_message=True
        ),
    ):
        assert call(ours) == call(theirs)


def test_generate_takes_messages_and_defaults_follow_the_checkpoint(tmp_path):
    path = copy_case("models/llama-mlx-4bit", tmp_path / "case")
    (path / "chat_template.jinja").write_text(TEMPLATE)
    edit_json(path / "tokenizer_config.json", padding_side="left")
    model = bitlens.load(path, dtype="f32")
    assert model.tokenizer.padding_side == "left"
    prompt = model.to_tokens("user: the cat.\nA:", prepend_bos=False)
    expected = model.generate(prompt, 5, do_sample=False)[0, prompt.shape[1] :]
    assert model.generate(MESSAGES[:1], 5, do_sample=False) == model.tokenizer.decode(
        expected, True
    )
    assert not load_case("families/gpt-neox").cfg.default_prepend_bos


def test_a_harvest_goes_on_with_the_bos_that_it_recorded(model, tmp_path):
    def harvest():
        return bitlens.harvest(model, ["the cat"], "hook_embed", tmp_path, progress=False)

    rows = harvest().rows
    model.cfg.default_prepend_bos = False
    assert (harvest().rows, harvest().reused_shards) == (rows, 1)


@pytest.mark.parametrize(
    "edit",
    [
        "attn.W_O.data[1] = 0",
        "attn.W_O[1][0].zero_()",
        "attn.W_O.data = torch.zeros(1)",
        "attn.W_Q *= 2",
        "attn.b_O = torch.nn.Parameter(torch.zeros(3))",
        "attn.o.weight.T.float().mul_(2)",
        "torch.nn.init.normal_(model.W_E)",
        "torch.add(model.W_U, 1, out=model.W_U)",
        "model.W_U = model.W_U.clone()",
        "model.W_E.requires_grad_()",
        "model.ln_final.w.numpy()[0] = 0",
        "next(model.parameters()).data.zero_()",
        "model.blocks[0].mlp = torch.nn.Identity()",
        "model.blocks[0] = model.blocks[1]",
        "del model.blocks[0]",
        "model.blocks = model.blocks[:1]",
        "model.unembed = torch.nn.Identity()",
        "model.cfg.n_layers = 1",
        "model.cfg.use_split_qkv_inputs = True",
        "model.cfg = copy.copy(model.cfg)",
    ],
)
def test_an_edit_that_would_be_ignored_raises(model, edit):
    with pytest.raises(
        (RuntimeError, AttributeError, ValueError),
        match="cannot be changed|would not change|read-only",
    ):
        exec(edit, {"model": model, "attn": model.blocks[1].attn, "torch": torch, "copy": copy})


def test_what_is_made_of_a_weight_is_an_ordinary_tensor(model):
    weight = model.blocks[0].attn.W_O
    for own in (
        weight.clone(),
        weight * 1,
        weight[[0, 1]],
        copy.deepcopy(weight),
        pickle.loads(pickle.dumps(weight)),
    ):
        assert type(own) is torch.Tensor and not own.zero_().any()
    assert f"{weight[0, 0, 0]:.3f}" == f"{weight[0, 0, 0].item():.3f}"
    named = dict(model.named_parameters())
    assert torch.equal(named["blocks.0.attn.o.weight"], model.blocks[0].attn.o.weight)
    assert named["embed.weight"].numel() == model.cfg.d_vocab * model.cfg.d_model
    for parameter in model.parameters():
        parameter.requires_grad = False
        assert (parameter.device, parameter.dtype) == (model.device, model.dtype)


def test_a_cache_is_saved_while_hooks_are_attached(model):
    model.add_hook(RESIDUAL, lambda x, hook: 2 * x)
    _, cache = model.run_with_cache([1, 2])
    saved = pickle.loads(pickle.dumps(cache))
    assert torch.equal(
        saved.accumulated_resid(apply_ln=True), cache.accumulated_resid(apply_ln=True)
    )
    assert not saved.model.registry.attached and copy.copy(cache).model is model


def test_the_bridges_names_reach_the_same_activations(model):
    tokens = random_tokens(model, 1, 4)
    _, whole = model.run_with_cache(tokens)
    block = model.blocks[1]
    expected = {
        "ln1.hook_in": whole[RESIDUAL],
        "attn.hook_in": whole["normalized", 1, "ln1"] * block.ln1.w,
        "attn.hook_out": whole["attn_out", 1],
        "ln2.hook_in": whole["resid_mid", 1],
        "ln2.hook_out": whole["normalized", 1, "ln2"] * block.ln2.w,
        "mlp.gate.hook_out": whole["pre", 1],
        "mlp.in.hook_out": whole["pre_linear", 1],
        "mlp.hook_out": whole["mlp_out", 1],
    }
    _, cache = model.run_with_cache(tokens, names_filter=[f"blocks.1.{name}" for name in expected])
    for name, activation in expected.items():
        assert_close(cache[f"blocks.1.{name}"], activation, name)
    assert whole["blocks.1.hook_in"] is whole[RESIDUAL]


class Sae(torch.nn.Module):
    """The least that SAELens's have."""

    def __init__(self, width):
        super().__init__()
        self.cfg = SimpleNamespace(metadata=SimpleNamespace(hook_name=RESIDUAL))
        self.encoder, self.decoder = torch.nn.Linear(width, 9), torch.nn.Linear(9, width)
        self.hook_dict = {"hook_sae_acts_post": torch.nn.Identity()}

    def forward(self, x):
        return self.decoder(self.hook_dict["hook_sae_acts_post"](self.encoder(x).relu()))


def test_an_sae_replaces_an_activation_and_is_trained(model):
    tokens, sae = random_tokens(model, 2, 5), Sae(model.cfg.d_model)
    features = f"{RESIDUAL}.hook_sae_acts_post"
    plain, cache = model.run_with_cache(tokens)
    residual = cache[RESIDUAL]
    assert_close(model.run_with_saes(tokens, saes=sae), model(sae(residual), start_at_layer=1))
    logits, cache = model.run_with_cache_with_saes(tokens, saes=[sae], use_error_term=True)
    assert_close(logits, plain)
    assert_close(cache[features], sae.encoder(residual).relu())
    assert_close(cache[f"{RESIDUAL}.hook_sae_error"], residual - sae(residual))
    assert not model.acts_to_saes

    model.add_sae(sae, use_error_term=True)
    model.reset_hooks(including_permanent=True)
    ablated = model.run_with_hooks(tokens, fwd_hooks=[(features, lambda x, hook: x.zero_())])
    _, cache = model.run_with_cache(tokens, return_type="loss", incl_bwd=True)
    output = cache[f"{RESIDUAL}.hook_sae_output_grad"]
    assert_close(cache[f"{features}_grad"], output @ sae.decoder.weight)
    assert_close(sae.decoder.bias.grad, output.sum(dim=(0, 1)))
    model.reset_saes()
    assert_close(ablated, model(residual - sae(residual) + sae.decoder.bias, start_at_layer=1))
    with pytest.raises(KeyError, match="no attached SAE"):
        model.run_with_cache(tokens, names_filter=features)

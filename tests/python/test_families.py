"""Families whose attention TransformerLens's weight processing was not written for."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

import bitlens
from cases import assert_close, copy_case, edit_json, load_case, path_of, pinned
from gguf_files import write_gguf

TOKENS = torch.arange(3, 15)[None]


@pytest.mark.parametrize("family", ["gpt-oss", "olmo3", "qwen3-next", "lfm2-moe"])
def test_compatibility_mode_keeps_the_predictions(family):
    model = load_case(f"families/{family}")
    expected = model(TOKENS).log_softmax(-1)
    model.enable_compatibility_mode()
    assert_close(model(TOKENS).log_softmax(-1), expected)
    assert model.blocks[1].attn.W_Q.shape[1] == model.cfg.d_model


@pytest.mark.parametrize(
    ("family", "readers_of_latents"),
    [
        ("deepseek-v3", ["0.attn.k_up", "0.attn.v_up"]),
        ("deepseek-v3-gguf", ["0.attn.q", "0.attn.rot_q", "0.attn.k_up", "0.attn.v_up"]),
        ("nemotron-h", ["1.mlp.experts.0.in"]),
        ("granite-hybrid", []),
    ],
)
def test_compatibility_mode_folds_no_norm_past_a_latent(family, readers_of_latents):
    model = load_case(f"families/{family}")
    expected = model(TOKENS).log_softmax(-1)
    model.enable_compatibility_mode()
    assert_close(model(TOKENS).log_softmax(-1), expected)
    for name in (f"blocks.{own}" for own in readers_of_latents):
        assert torch.equal(model.weights.reader(name), model.weights.stored(name))


def test_latent_attention_has_an_output_matrix_and_names_the_others():
    model = load_case("families/deepseek-v3")
    _, cache = model.run_with_cache(TOKENS)
    written = torch.einsum("bphd,hdm->bpm", cache["z", 1], model.W_O[1]) + model.b_O[1]
    assert_close(written, cache["attn_out", 1])
    for name in ("W_Q", "W_K", "W_V", "b_Q", "b_K", "b_V", "QK", "OV"):
        with pytest.raises(bitlens.Error, match=r"attn\.q, attn\.kv_down, attn\.k_up and"):
            getattr(model, name)


def test_granites_head_results_are_what_the_residual_is_given():
    model = load_case("families/granite")
    model.set_use_attn_result(True)
    _, cache = model.run_with_cache(TOKENS)
    assert_close(cache["result", 0].sum(2), cache["resid_mid", 0] - cache["resid_pre", 0])

    def with_doubled(name):
        return model.run_with_hooks(TOKENS, fwd_hooks=[(name, lambda values, hook: 2 * values)])

    assert_close(with_doubled("blocks.0.attn.hook_result"), with_doubled("blocks.0.hook_attn_out"))


def test_granites_accumulated_bias_has_its_factor(tmp_path):
    path = copy_case("families/granite", tmp_path / "case")
    edit_json(path / "config.json", attention_bias=True, mlp_bias=True)
    tensors = load_file(path / "model.safetensors")
    for name in [name for name in tensors if "_proj" in name]:
        tensors[name.replace("weight", "bias")] = torch.ones(len(tensors[name]))
    save_file(tensors, path / "model.safetensors")
    found = bitlens.load(path, dtype="f32").accumulated_bias(1, mlp_input=True)
    assert_close(found, torch.full([32], 3 * 0.6))


def test_a_granite_gguf_of_attention_alone_may_have_mambas_keys(tmp_path):
    config = json.loads((path_of("families/granite") / "config.json").read_text())
    sizes = dict.fromkeys(["conv_kernel", "state_size", "group_count", "inner_size"], 4)
    keys = {f"ssm.{key}": size for key, size in (sizes | {"time_step_rank": 2}).items()} | {
        "block_count": 2,
        "context_length": 512,
        "embedding_length": 32,
        "feed_forward_length": 48,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.scale": config["attention_multiplier"],
        "embedding_scale": config["embedding_multiplier"],
        "residual_scale": config["residual_multiplier"],
        "logit_scale": config["logits_scaling"],
    }
    tensors = load_file(path_of("families/granite") / "model.safetensors")
    for name, tensor in tensors.items():
        if "q_proj" in name or "k_proj" in name:
            tensors[name] = tensor.view(-1, 2, 4, 32).transpose(1, 2).reshape(-1, 32)
    write_gguf(tmp_path / "model.gguf", "granite", keys, tensors)
    tokens, logits = pinned("families/granite")
    assert_close(bitlens.load(tmp_path / "model.gguf", dtype="f32")(tokens), logits)


def test_nemotrons_config_and_biases(tmp_path):
    path = copy_case("families/nemotron-h", tmp_path / "case")
    edit_json(path / "config.json", rms_norm_eps=0.5)
    model = bitlens.load(path, dtype="f32")
    assert (model.cfg.gated_mlp, model.cfg.act_fn) == (False, "relu2")
    assert model.cfg.eps == pytest.approx(1e-5)
    writers = ["0.mamba.out", "1.mlp.out", "1.mlp.latent_up", "3.mlp.out"]
    biases = [model.weights.stored_bias(f"blocks.{name}") for name in writers]
    assert_close(model.accumulated_bias(4), sum(biases))

"""`bitlens compare` on two checkpoints that arrange one model differently."""

import json
import os
import string
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file

from cases import ROOT, copy_case, edit_json
from gguf_files import write_gguf

BINARY = os.environ.get("BITLENS", ROOT / "build/release/bitlens")


def copy_with_tokenizer(family, folder):
    path = copy_case(f"families/{family}", folder)
    letters = {letter: index for index, letter in enumerate(string.ascii_letters[:40])}
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": letters, "merges": []},
    }
    (path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return path


def compare(folder, reference, other, *flags):
    (folder / "text.txt").write_text("thequickfoxjumpsoverthedog")
    exact = ["--dtype", "f32", "--math", "exact", "--file", folder / "text.txt"]
    command = [BINARY, "compare", reference, other, *exact, *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result


def check_both_ways(folder, first, second, rearranged, role):
    """No projection differs, and a tensor that is rearranged is not probed."""
    for pair in (first, second), (second, first):
        found = json.loads(compare(folder, *pair, "--json").stdout)
        errors = {row["name"]: row["error"] for row in found["projections"]}
        assert role in errors and max(errors.values()) < 1e-4, errors
    result = compare(folder, first, second, "--json", "--quantize", "q8_0")
    probed = {row["name"]: row["kl_divergence"] for row in json.loads(result.stdout)["tensors"]}
    assert "arrange differently" in result.stderr
    assert rearranged not in probed and max(probed.values()) < 0.01, probed
    return found


def as_converted(name, tensor):
    """Qwen3.5's, with two key heads of 8 and six value heads of 16."""

    def tiled(rows):
        return rows.reshape(2, 3, -1).transpose(0, 1).reshape(rows.shape)

    if "in_proj_qkv" in name or "conv1d" in name:
        return torch.cat([tensor[:32], tiled(tensor[32:])]).flatten(1)
    if "out_proj" in name:
        return tiled(tensor.T).T.contiguous()
    if "A_log" in name:
        return -tiled(tensor).exp()
    if "in_proj" in name or "dt_bias" in name:
        return tiled(tensor)
    return tensor + 1 if "norm" in name and "linear_attn" not in name else tensor


def test_value_heads_in_ggufs_order(tmp_path):
    plain = copy_with_tokenizer("qwen3-5", tmp_path / "plain")
    # With as many key heads as value heads to each, the reordering would be its own inverse.
    edit_json(plain / "config.json", linear_num_value_heads=6, linear_value_head_dim=16)
    shapes = {
        "in_proj_qkv.weight": (128, 32),
        "in_proj_z.weight": (96, 32),
        "in_proj_a.weight": (6, 32),
        "in_proj_b.weight": (6, 32),
        "conv1d.weight": (128, 1, 4),
        "out_proj.weight": (32, 96),
        "norm.weight": (16,),
        "A_log": (6,),
        "dt_bias": (6,),
    }
    generator = torch.Generator().manual_seed(0)
    tensors = {name: each.float() for name, each in load_file(plain / "model.safetensors").items()}
    for name, shape in shapes.items():
        tensors[f"model.layers.1.linear_attn.{name}"] = torch.randn(shape, generator=generator) / 4
    save_file(tensors, plain / "model.safetensors")
    keys = {
        "block_count": 2,
        "context_length": 512,
        "embedding_length": 32,
        "feed_forward_length": 48,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
        "attention.key_length": 16,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.dimension_count": 8,
        "rope.freq_base": 1e4,
        "ssm.conv_kernel": 4,
        "ssm.state_size": 8,
        "ssm.group_count": 2,
        "ssm.time_step_rank": 6,
        "ssm.inner_size": 96,
    }
    converted = {
        name.replace("dt_bias", "dt_proj.bias"): as_converted(name, tensor)
        for name, tensor in tensors.items()
    }
    write_gguf(tmp_path / "tiled.gguf", "qwen35", keys, converted)
    check_both_ways(
        tmp_path, plain, tmp_path / "tiled.gguf", "blocks.1.delta.out", "blocks.1.delta.v"
    )


@pytest.mark.parametrize("key_width", [32, 64], ids=["square", "oblong"])
def test_a_latent_product_that_is_split_and_transposed(tmp_path, key_width):
    fused, split = (copy_with_tokenizer("deepseek-v3", tmp_path / name) for name in "ab")
    generator = torch.Generator().manual_seed(0)
    tensors = load_file(fused / "model.safetensors")
    shapes = {
        "q_proj.weight": (4 * (key_width + 8), 32),
        "kv_a_proj_with_mqa.weight": (40, 32),
        "kv_a_proj_with_mqa.bias": (40,),
        "kv_a_layernorm.weight": (32,),
        "kv_b_proj.weight": (4 * (key_width + 10), 32),
    }
    layers = [f"model.layers.{layer}.self_attn." for layer in range(2)]
    for layer in layers:
        for name, shape in shapes.items():
            tensors[layer + name] = torch.randn(shape, generator=generator) / 4
    save_file(tensors, fused / "model.safetensors")
    for layer in layers:
        by_head = tensors.pop(layer + "kv_b_proj.weight").view(4, -1, 32)
        tensors[layer + "embed_q.weight"] = by_head[:, :key_width].mT.contiguous()
        tensors[layer + "unembed_out.weight"] = by_head[:, key_width:].contiguous()
    save_file(tensors, split / "model.safetensors")
    for path in fused, split:
        sizes = {"qk_nope_head_dim": key_width, "qk_head_dim": key_width + 8}
        edit_json(path / "config.json", kv_lora_rank=32, **sizes)

    found = check_both_ways(tmp_path, fused, split, "blocks.0.attn.k_up", "blocks.0.attn.v_up")
    assert {(head["k"], head["v"]) for head in found["heads"]} == {(None, None)}
    table = compare(tmp_path, fused, split).stdout
    assert sum(line.split()[-2:] == ["-", "-"] for line in table.splitlines()) == 8

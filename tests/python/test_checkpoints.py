"""Single matrices, and q, k and v that are not what their checkpoint declares."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import pytest
import safetensors.torch
import torch

import bitlens
from cases import FIXTURES, assert_close, path_of, pinned

NF4, MLX = "models/llama-bnb-nf4-ragged", "models/llama-mlx-4bit"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_matrix_multiplies_as_its_decoded_values_do(dtype):
    file = bitlens.TensorFile(FIXTURES / "encodings/types.gguf")
    expected = safetensors.torch.load_file(FIXTURES / "encodings/expected.safetensors")
    values = next(values for name, values in expected.items() if name.endswith("Q4_K"))
    for orientation, dense in (("out_in", values.T), ("in_out", values)):
        matrix = file.matrix("Q4_K", orientation)
        assert matrix.encoding == "Q4_K" and torch.equal(matrix.decode(), values)
        input = torch.randn(2, 3, matrix.inputs, generator=torch.Generator().manual_seed(0)).to(
            dtype
        )
        assert_close(matrix(input), input.float() @ dense)
        with pytest.raises(ValueError, match="expected an input"):
            matrix(input.mT[..., :1])


def damaged(case, folder, role, change):
    """A copy in which `change(tensors, config, module)` has edited one of q, k and v."""
    shutil.copytree(path_of(case), folder)
    (folder / "model.safetensors.index.json").unlink(missing_ok=True)
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    config = json.loads((folder / "config.json").read_text())
    change(tensors, config, f"model.layers.1.self_attn.{role}_proj", case)
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def drop_state(tensors, config, module, case):
    for name in list(tensors):
        if name.startswith((f"{module}.scales", f"{module}.weight.quant_state")):
            del tensors[name]


def leave_dense(tensors, config, module, case):
    for name in [name for name in tensors if name.startswith(module)]:
        del tensors[name]
    tensors[f"{module}.weight"] = (
        bitlens.TensorFile(path_of(case)).matrix(f"{module}.weight").decode()
    )


def declare_dense_as_quantized(tensors, config, module, case):
    leave_dense(tensors, config, module, case)
    config["quantization"][module] = {"bits": 4, "group_size": 64}


def make_codes_dense(tensors, config, module, case):
    tensors[f"{module}.weight"] = (
        bitlens.TensorFile(path_of(case)).matrix(f"{module}.weight").decode()
    )


@pytest.mark.parametrize("role", "qkv")
@pytest.mark.parametrize(
    ("case", "change", "message"),
    [
        (NF4, drop_state, "it is quantized, but .*quant_state is missing"),
        (MLX, drop_state, "it is quantized, but .*scales is missing"),
        (NF4, make_codes_dense, "it is declared quantized: expected .* codes"),
        (MLX, make_codes_dense, "it is declared quantized: expected .* codes"),
        (MLX, declare_dense_as_quantized, "it is declared quantized: expected .* codes"),
    ],
)
def test_a_broken_plane_gets_one_error_whichever_it_is(case, change, message, role, tmp_path):
    with pytest.raises(bitlens.Error, match=f"layer 1.*{role}_proj.weight: {message}"):
        bitlens.load(damaged(case, tmp_path / "model", role, change))


@pytest.mark.parametrize("role", "qkv")
@pytest.mark.parametrize("case", [NF4, MLX])
def test_a_plane_left_unquantized_runs_with_split_inputs(case, role, tmp_path):
    model = bitlens.load(damaged(case, tmp_path / "model", role, leave_dense), dtype="f32")
    model.set_use_split_qkv_input(True)
    tokens, expected = pinned(case)
    assert_close(model.run_with_cache(tokens)[0], expected)


def test_an_error_shows_a_files_control_codes_as_text(tmp_path):
    folder = shutil.copytree(path_of(MLX), tmp_path / "model", copy_function=shutil.copyfile)
    (folder / "config.json").write_text(json.dumps({"model_type": "\x1b[2J"}))
    with pytest.raises(bitlens.Error, match=r'family "\\x1b\[2J"'):
        bitlens.load(folder)


@pytest.mark.parametrize("recipe", ["f16", "bf16"])
def test_half_recipes_round_as_torch_does(recipe, tmp_path):
    source, output = path_of("families/mistral-long"), tmp_path / "half.gguf"
    command = Path(sys.executable).with_name("bitlens")
    subprocess.check_call([command, "quantize", source, recipe, "-o", output])
    file = gguf.GGUFReader(output)
    [written] = [tensor for tensor in file.tensors if tensor.name == "blk.0.ffn_up.weight"]
    original = safetensors.torch.load_file(source / "model.safetensors")[
        "model.layers.0.mlp.up_proj.weight"
    ]
    rounded = original.to(torch.float16 if recipe == "f16" else torch.bfloat16)
    assert written.data.tobytes() == rounded.view(torch.int16).numpy().tobytes()
    assert (
        file.get_field("general.file_type").contents()
        == gguf.LlamaFileType[f"MOSTLY_{recipe.upper()}"]
    )

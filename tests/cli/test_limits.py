"""Past a limit, the refusal is clear, and needs little memory and time."""

import json
import math
import os
import resource
import struct

import pytest
from support import DENSE, edit_json, error_of


def cap_memory_and_time():
    if "ASAN_OPTIONS" in os.environ:  # It reserves terabytes, and is several times slower.
        return
    resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


def refusal(*arguments):
    return error_of(*arguments, preexec_fn=cap_memory_and_time)


def write_sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def gguf_start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (gguf_start(10**6, 0), "more than 500000 tensors"),
        (gguf_start(0, 10**9), "more than 4000000 values"),
        (
            gguf_start(0, 1) + struct.pack("<QcIIQ", 1, b"k", 9, 0, 10**9),
            "more than 4000000 values",
        ),
        (gguf_start(0, 1) + struct.pack("<Q", 10**9), "more than 100000000 bytes"),
        (
            gguf_start(0, 1) + struct.pack("<QcI", 1, b"k", 9) + struct.pack("<IQ", 9, 1) * 9,
            "nested",
        ),
        (gguf_start(1, 0) + struct.pack("<QcI", 1, b"t", 9), "at most 8 dimensions"),
        (b"lmgg" + struct.pack("<7I", 10**8, 64, 1, 1, 1, 64, 0), "more than 4000000 values"),
    ],
    ids=range(7),
)
def test_gguf_headers(tmp_path, start, cause):
    assert cause in refusal("inspect", write_sparse(tmp_path / "model.gguf", start, 2 * 10**9))


def write_safetensors(path, header, data_bytes):
    text = json.dumps(header).encode()
    return write_sparse(path, struct.pack("<Q", len(text)) + text, 8 + len(text) + data_bytes)


def test_safetensors_headers(tmp_path):
    file = write_sparse(tmp_path / "model.safetensors", struct.pack("<Qc", 10**9, b"{"), 2 * 10**9)
    assert "at most 100000000 bytes" in refusal("inspect", file)
    tensor = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    write_safetensors(file, {"a": tensor, "b": tensor | {"data_offsets": [4, 12]}}, 12)
    assert "a and b overlap" in refusal("inspect", file)
    write_safetensors(file, {"a": tensor | {"shape": [1] * 8 + [2]}}, 8)
    assert "at most 8 dimensions" in refusal("inspect", file)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_json_files(model, name):
    command = ["run", model, "-p", "Hi", "-t", 1]
    (model / name).write_text('{"a": ' + "[" * 1000)
    assert "nested more than 128" in refusal(*command)
    (model / name).write_text('{"a": [' + "{}," * 10**7)
    assert "more than 4000000 values" in refusal(*command)
    write_sparse(model / name, b"{", 10**9)
    assert "at most 100000000 bytes" in refusal(*command)


def test_a_shard_cannot_be_outside_its_folder(model):
    edit_json(model / "model.safetensors.index.json", weight_map={"a": "../model.safetensors"})
    assert "not the name of a file in its folder" in refusal("inspect", model)


def test_a_name_of_many_wrappers(tmp_path):
    tensor = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
    write_safetensors(tmp_path / "model.safetensors", {"model." * 10**6 + "a": tensor}, 4)
    assert "config.json is missing" in refusal("run", tmp_path, "-p", "Hi")


def test_lists_of_layers(model):
    edit_json(model / "config.json", per_layer_config=dict.fromkeys(range(10**5), {}))
    assert "at most 4096 layers" in refusal("inspect", model)
    layers = {"layer_types": ["full_attention"] * 10**6, "use_sliding_window": True}
    edit_json(model / "config.json", per_layer_config=None, num_hidden_layers=4096, **layers)
    assert "layers.2.self_attn.q_proj.weight is missing" in refusal("inspect", model)


def test_stacks_count_as_their_experts(model):
    index = model / "model.safetensors.index.json"
    header = {
        f"{stack}.experts.down_proj": {
            "dtype": "F16",
            "shape": [4096, 1, 1],
            "data_offsets": [8192 * stack, 8192 * (stack + 1)],
        }
        for stack in range(2000)
    }
    write_safetensors(model / "stacks.safetensors", header, 8192 * len(header))
    edit_json(index, weight_map={"a": "stacks.safetensors"})
    assert "more than 500000 tensors" in refusal("inspect", model)


def test_an_endless_text():
    assert "longer than 1.07 GB" in error_of("tokenize", DENSE, "--file", "/dev/zero")


def write_hollow_llama(folder, vocabulary, width, layers, head_width):
    """Its weights are a hole in the file."""
    shapes = {"embed_tokens": [vocabulary, width], "norm": [width]}
    for layer in range(layers):
        own = {"input_layernorm": [width], "post_attention_layernorm": [width]}
        own |= {f"self_attn.{plane}_proj": [head_width, width] for plane in "qkv"}
        own |= {"self_attn.o_proj": [width, head_width], "mlp.down_proj": [width, 1]}
        own |= {"mlp.gate_proj": [1, width], "mlp.up_proj": [1, width]}
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in own.items()}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    write_safetensors(folder / "model.safetensors", header, end)
    config = {
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": width,
        "head_dim": head_width,
    }
    config |= {"num_hidden_layers": layers, "num_attention_heads": 1, "intermediate_size": 1}
    config |= {"tie_word_embeddings": True, "max_position_embeddings": 50_000}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_a_model_too_big_for_memory(tmp_path):
    """The embedding has 8,796,093 MB, and the thin matrices 170 once they are padded."""
    model = write_hollow_llama(tmp_path, 2**24, 2**17, 1, 2)
    assert "the weights take 8796263 MB" in refusal(
        "logits", model, "--tokens", 1, "-o", tmp_path / "out", "-t", 1
    )


def test_a_sequence_too_long_for_memory(tmp_path):
    model = write_hollow_llama(tmp_path, 2, 1, 2000, 4096)
    tokens = ",".join(["1"] * 50_000)
    assert "the cache for 50000 tokens takes" in error_of(
        "logits", model, "--tokens", tokens, "-o", tmp_path / "out", "--kv-dtype", "f32"
    )

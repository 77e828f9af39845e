"""Writes GGUF files with random weights, for timing.

Usage: python -m bench.make_gguf_models LLAMA_QUANTIZE FOLDER NAME...

A name is a type, such as Q4_K_M or BF16, which has Llama-3.2-1B's shape. With `qwen35-` before it,
it has Qwen3.5-2B's. `moe-` and `gpt-oss-` give eight layers of Qwen3-30B-A3B and of gpt-oss-20b.

llama-quantize is given a narrow model of the same depth. That settles each tensor's encoding, and
its blocks are then repeated to fill the real shape, which takes seconds instead of many minutes.
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from .gguf_shapes import LLAMA, PREFIXES, Shape


def start_file(path: Path, shape: Shape) -> gguf.GGUFWriter:
    """A writer that has the model's settings and a made-up vocabulary."""
    out = gguf.GGUFWriter(path, shape.architecture)
    shape.add_settings(out)
    special = [b"<unk>", b"<s>", b"</s>"] + [b"<0x%02X>" % byte for byte in range(256)]
    words = shape.vocabulary - len(special)
    out.add_tokenizer_model("llama")
    out.add_token_list(special + [b"t%d" % index for index in range(words)])
    out.add_token_scores([0.0] * shape.vocabulary)
    out.add_token_types([2, 3, 3] + [6] * 256 + [1] * words)
    return out


def finish_file(out: gguf.GGUFWriter) -> None:
    """Writes what has been added."""
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def small_tensor(name: str, size: tuple[int, ...], random: np.random.Generator) -> Any:
    """The values of a tensor that stays in f32, or None for one that is quantized."""
    if name.endswith("norm.weight"):
        values = np.ones(size)
    elif name.endswith("ssm_a"):  # With the steps below, a state lasts from 1 to 1,000 tokens.
        values = -random.uniform(1, 16, size)
    elif name.endswith("ssm_dt.bias"):  # Steps of 0.001 to 0.1, before the softplus.
        values = np.log(np.expm1(10 ** random.uniform(-3, -1, size)))
    elif name.endswith(("ssm_conv1d.weight", "attn_sinks.weight")):
        values = random.normal(0, 0.5, size)
    elif name.endswith((".bias", "ffn_gate_inp.weight")):
        values = random.normal(0, 0.02, size)
    else:
        return None
    return values.astype(np.float32)


def write_unquantized(path: Path, shape: Shape) -> None:
    """Normal weights in f16."""
    random = np.random.default_rng(0)
    out = start_file(path, shape)
    sizes = shape.tensors()
    for name, size in sizes.items():
        values = small_tensor(name, size, random)
        if values is None:
            # An embedding that is not also the head is large, so that tokens choose their experts.
            deviation = 1 if name == "token_embd.weight" and "output.weight" in sizes else 0.02
            values = random.normal(0, deviation, size).astype(np.float16)
        out.add_tensor(name, values)
    finish_file(out)


def write_widened(narrow: Path, path: Path, shape: Shape) -> None:
    """Repeats each matrix's blocks until they fill its place in `shape`."""
    out = start_file(path, shape)
    sizes = shape.tensors()
    random = np.random.default_rng(1)
    for tensor in gguf.GGUFReader(narrow).tensors:
        # These are drawn anew: a router with repeated rows would make experts tie.
        values = small_tensor(tensor.name, sizes[tensor.name], random)
        if values is not None:
            out.add_tensor(tensor.name, values)
            continue
        byte_shape = gguf.quant_shape_to_byte_shape(sizes[tensor.name], tensor.tensor_type)
        blocks = np.frombuffer(tensor.data.tobytes(), np.uint8)
        out.add_tensor(tensor.name, np.resize(blocks, byte_shape), raw_dtype=tensor.tensor_type)
    finish_file(out)


def write_even_importance(path: Path, shape: Shape) -> None:
    """The smallest types need an importance matrix. In this one all columns matter alike."""
    matrices = {name: size[1] for name, size in shape.tensors().items() if len(size) == 2}
    with path.open("wb") as out:
        out.write(struct.pack("<i", len(matrices)))
        for name, columns in matrices.items():
            out.write(struct.pack("<i", len(name)) + name.encode() + struct.pack("<ii", 1, columns))
            out.write(np.ones(columns, np.float32).tobytes())


def write_model(llama_quantize: str, folder: Path, name: str) -> None:
    """Writes NAME.gguf."""
    prefix = next((prefix for prefix in PREFIXES if name.startswith(prefix)), "")
    shape = PREFIXES.get(prefix, LLAMA)
    with tempfile.TemporaryDirectory() as scratch:
        source, narrow = f"{scratch}/source.gguf", f"{scratch}/narrow.gguf"
        write_unquantized(Path(source), shape.narrowed())
        options, kind = [], name.removeprefix(prefix)
        if kind.startswith("IQ"):
            options = ["--imatrix", f"{scratch}/importance.dat"]
            write_even_importance(Path(options[1]), shape.narrowed())
        if kind == "MXFP4" and shape.experts:  # As gpt-oss is released: Q8_0 but for the experts.
            kind = "MXFP4_MOE"
        elif kind == "MXFP4":
            options, kind = ["--tensor-type", "blk.*=mxfp4"], "Q4_0"
        command = [llama_quantize, *options, source, narrow, kind]
        subprocess.run(command, check=True, capture_output=True)
        write_widened(Path(narrow), folder / f"{name}.gguf", shape)


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for type_name in sys.argv[3:]:
        write_model(sys.argv[1], Path(sys.argv[2]), type_name)

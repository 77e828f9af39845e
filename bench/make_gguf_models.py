"""Writes GGUF files of Llama-3.2-1B's shape with random weights, for timing.

Usage: make_gguf_models.py LLAMA_QUANTIZE FOLDER TYPE..., with types such as Q4_K_M or BF16.
A type such as moe-Q4_K_M gives eight layers of Qwen3-30B-A3B's shape instead.

llama-quantize is given a narrow model of the same depth. That settles each tensor's encoding, and
its blocks are then repeated to fill the real shape, which takes seconds instead of many minutes.
"""

import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np


@dataclass(frozen=True)
class Shape:
    """The sizes of a model."""

    architecture: str
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_width: int
    vocabulary: int
    experts: int = 0

    def narrowed(self) -> "Shape":
        """The same depth and grouping of heads, at the least width that K-quants take."""
        heads = self.heads // self.kv_heads
        narrow = replace(self, width=256, mlp_width=256, heads=heads, kv_heads=1, vocabulary=512)
        return replace(narrow, experts=min(self.experts, 10))

    def tensors(self) -> dict[str, tuple[int, ...]]:
        """Every tensor's shape by name."""
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        layer: dict[str, tuple[int, ...]] = {
            "attn_norm": (self.width,),
            "ffn_norm": (self.width,),
            "attn_q": (queries, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, queries),
            "ffn_gate": (self.mlp_width, self.width),
            "ffn_up": (self.mlp_width, self.width),
            "ffn_down": (self.width, self.mlp_width),
        }
        if self.experts:
            for name in ("ffn_gate", "ffn_up", "ffn_down"):
                layer[f"{name}_exps"] = (self.experts, *layer.pop(name))
            layer["ffn_gate_inp"] = (self.experts, self.width)
            layer["attn_q_norm"] = layer["attn_k_norm"] = (self.head_width,)
        shapes: dict[str, tuple[int, ...]] = {
            "token_embd": (self.vocabulary, self.width),
            "output_norm": (self.width,),
        }
        for index in range(self.layers):
            shapes |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
        return {f"{name}.weight": shape for name, shape in shapes.items()}


LLAMA = Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256)
QWEN3_MOE = Shape("qwen3moe", 8, 2048, 768, 32, 4, 128, 151936, experts=128)


def start_file(path: Path, shape: Shape) -> gguf.GGUFWriter:
    """A writer that has the model's settings and a made-up vocabulary."""
    out = gguf.GGUFWriter(path, shape.architecture)
    out.add_context_length(8192)
    out.add_block_count(shape.layers)
    out.add_embedding_length(shape.width)
    out.add_feed_forward_length(shape.mlp_width)
    out.add_head_count(shape.heads)
    out.add_head_count_kv(shape.kv_heads)
    out.add_key_length(shape.head_width)
    out.add_value_length(shape.head_width)
    out.add_rope_freq_base(500000.0)
    out.add_layer_norm_rms_eps(1e-5)
    if shape.experts:
        out.add_expert_count(shape.experts)
        out.add_expert_used_count(8)
        out.add_expert_feed_forward_length(shape.mlp_width)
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


def write_unquantized(path: Path, shape: Shape) -> None:
    """Normal weights in f16, and norms of ones."""
    random = np.random.default_rng(0)
    out = start_file(path, shape)
    for name, size in shape.tensors().items():
        if len(size) == 1 or "ffn_gate_inp" in name:
            out.add_tensor(name, np.ones(size, np.float32))
        else:
            out.add_tensor(name, (random.standard_normal(size) * 0.02).astype(np.float16))
    finish_file(out)


def write_widened(narrow: Path, path: Path, shape: Shape) -> None:
    """Repeats each tensor's blocks until they fill its place in `shape`."""
    out = start_file(path, shape)
    sizes = shape.tensors()
    random = np.random.default_rng(1)
    for tensor in gguf.GGUFReader(narrow).tensors:
        if "ffn_gate_inp" in tensor.name:  # A router's rows must differ, or experts would tie.
            out.add_tensor(tensor.name, random.standard_normal(sizes[tensor.name], np.float32) / 50)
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
    shape = QWEN3_MOE if name.startswith("moe-") else LLAMA
    with tempfile.TemporaryDirectory() as scratch:
        source, narrow = f"{scratch}/source.gguf", f"{scratch}/narrow.gguf"
        write_unquantized(Path(source), shape.narrowed())
        options, kind = [], name.removeprefix("moe-")
        if kind.startswith("IQ"):
            options = ["--imatrix", f"{scratch}/importance.dat"]
            write_even_importance(Path(options[1]), shape.narrowed())
        if kind == "MXFP4":  # Its own recipe is for experts only.
            options, kind = ["--tensor-type", "blk.*=mxfp4"], "Q4_0"
        command = [llama_quantize, *options, source, narrow, kind]
        subprocess.run(command, check=True, capture_output=True)
        write_widened(Path(narrow), folder / f"{name}.gguf", shape)


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for type_name in sys.argv[3:]:
        write_model(sys.argv[1], Path(sys.argv[2]), type_name)

"""The C++ API; include/bitlens documents it."""

import enum
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

version: str

class Error(RuntimeError): ...

def read_text(path: str | PathLike[str]) -> str: ...

class TextLines:
    def __init__(self, path: str | PathLike[str]) -> None: ...
    def __iter__(self) -> TextLines: ...
    def __next__(self) -> str: ...

class DType(enum.Enum):
    f32 = 0
    bf16 = 1
    f16 = 2

class Math(enum.Enum):
    fast = 0
    exact = 1

class ModuleKind(enum.Enum):
    matrix = 0
    rms_norm = 1
    layer_norm = 2

class Output(enum.Enum):
    logits = 0
    last_logits = 1
    residual = 2
    nothing = 3

class Orientation(enum.Enum):
    out_in = 0
    in_out = 1

class ModelShape:
    family: str
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_width: int
    vocabulary: int

class ModelInfo:
    shape: ModelShape
    dtype: DType
    kv_dtype: DType
    kv_type_name: str
    math: Math
    device: str
    threads: int
    context: int
    batch_size: int
    weight_bytes: int
    can_see: bool

class LayerTraits:
    heads: int
    kv_heads: int
    rotary_width: int
    window: int
    attention_scale: float
    attention_cap: float
    is_parallel: bool
    nonlinearity: str
    experts: int
    active_experts: int
    passes_value_bias: bool
    residual_scale: float

class ModelTraits:
    layers: list[LayerTraits]
    embedding_scale: float
    logit_scale: float
    logit_cap: float
    can_start_anywhere: bool
    can_branch: bool

class ModuleInfo:
    name: str
    kind: ModuleKind
    rows: int
    columns: int
    has_bias: bool
    epsilon: float

class TensorInfo:
    name: str
    shape: list[int]
    encoding: str
    bytes: int

class KvQuantization(enum.Enum):
    none = 0
    q8_0 = 1

class LoadOptions:
    dtype: DType | None
    math: Math
    kv_dtype: DType | None
    kv_quantization: KvQuantization
    device: str
    threads: int
    context: int
    quantize: str
    draft_head: bool
    mmproj: Path
    lora: Path
    image_tokens: int

class HookOptions:
    split_qkv_input: bool
    attn_in: bool
    attn_result: bool
    mlp_in: bool
    ungroup_queries: bool

class Adjustments:
    centre_writes: bool
    centre_logits: bool
    fold_norms: bool
    biases: dict[str, list[float]]

class Tokenizer:
    size: int
    bos: int | None
    eos: int | None
    stop_tokens: list[int]
    suppressed_tokens: list[int]
    @staticmethod
    def load(path: Path, /) -> Tokenizer: ...
    def spellings(self) -> list[str]: ...
    def encode(self, text: str, add_special: bool, /) -> list[int]: ...
    def decode(self, tokens: Sequence[int], show_special: bool, /) -> str: ...

class ChatTemplate:
    def __init__(self, source: str, bos_token: str, eos_token: str, /) -> None: ...
    @staticmethod
    def load(path: Path, /) -> ChatTemplate | None: ...
    def render_json(self, variables: str, /) -> str: ...

class Model:
    info: ModelInfo
    @staticmethod
    def load(path: Path, options: LoadOptions, /) -> Model: ...
    def load_draft(self, path: Path, /) -> Model: ...
    def tokenizer(self) -> Tokenizer: ...
    def chat_template(self) -> ChatTemplate | None: ...
    def hook_names(self, options: HookOptions, /) -> list[str]: ...
    def check_hook_name(self, name: str, options: HookOptions, /) -> None: ...
    def traits(self) -> ModelTraits: ...
    def modules(self) -> list[ModuleInfo]: ...
    def weight(self, name: str, rows: NDArray[np.int32] | None = None) -> _Floats: ...
    def bias(self, name: str, /) -> _Floats: ...

class Image:
    pixels: NDArray[np.uint8]
    def __init__(self, pixels: NDArray[np.uint8], /) -> None: ...
    @staticmethod
    def load(path: str | PathLike[str], /) -> Image: ...

class ImageTile:
    rows: int
    columns: int
    image: int
    first: int
    end: int
    area: list[float]

class PreparedImage:
    text: str

class Vision:
    shape: ModelShape
    merge_side: int
    def __init__(self, model: Model, /) -> None: ...
    def marker(self, index: int, /) -> str: ...
    def prepare(self, image: Image, /) -> PreparedImage: ...
    def render(self, model: Model, variables: str, /) -> str: ...
    def expand(self, text: str, images: Sequence[PreparedImage], /) -> str: ...
    def place(
        self, tokens: Sequence[int], images: Sequence[PreparedImage], /
    ) -> list[ImageTile]: ...
    def hook_names(self, options: HookOptions, /) -> list[str]: ...

class Embedder:
    info: ModelInfo
    @staticmethod
    def load(path: Path, options: LoadOptions, /) -> Embedder: ...
    def embed(self, texts: Sequence[str], prompt: str, /) -> _Floats: ...
    def score(self, query: str, documents: Sequence[str], /) -> _Floats: ...
    def hook_names(self) -> list[str]: ...
    def add_hook(
        self, name: str, callback: Callable[[_Floats], _Floats | None], edits: bool, /
    ) -> None: ...
    def clear_hooks(self) -> None: ...

class LowRankUpdate:
    rank: int
    scale: float
    down: _Floats
    up: _Floats
    def __init__(self, scale: float, down: _Floats, up: _Floats, /) -> None: ...

class AdapterTarget:
    name: str
    rows: int
    columns: int
    modules: dict[str, list[int]]

class Adapter:
    def __init__(self, model: Model, weights: dict[str, LowRankUpdate], /) -> None: ...

class PackedWeights:
    name: str
    rows: int
    columns: int
    bias: _Floats | None
    def multiply(self, input: _Floats, heads: int, threads: int, /) -> _Floats: ...
    def multiply_transposed(self, input: _Floats, heads: int, threads: int, /) -> _Floats: ...
    def multiply_each_head(self, input: _Floats, heads: int, threads: int, /) -> _Floats: ...
    def decode_rows(self, first: int, count: int, /) -> _Floats: ...

class Instruction:
    operation: str
    inputs: list[int]
    settings: dict[str, Any]
    shape: list[int]

class Batch:
    def __init__(
        self,
        model: Model,
        hooks: HookOptions,
        adjustments: Adjustments,
        capacity: int,
        adapter: Adapter | None = None,
    ) -> None: ...
    def run(
        self,
        sequences: int,
        tokens: NDArray[np.int32] | None,
        mask: NDArray[np.uint8] | None,
        residual: _Floats | None,
        first_layer: int,
        stop_layer: int | None,
        output: Output,
        tiles: Sequence[Sequence[ImageTile]] = ...,
    ) -> _Floats: ...
    feed = run
    def truncate(self, length: int, /) -> None: ...
    def add_hook(
        self, name: str, callback: Callable[[_Floats], _Floats | None], edits: bool, /
    ) -> None: ...
    def clear_hooks(self) -> None: ...

class SpeculatingSession:
    def __init__(
        self,
        model: Model,
        uses_head: bool,
        draft: Model | None,
        length: int,
        adapter: Adapter | None = None,
    ) -> None: ...
    def feed(self, tokens: Sequence[int], /) -> _Floats: ...

class QuantizedMatrix:
    inputs: int
    outputs: int
    encoding: str
    resident_bytes: int
    def multiply(self, input: NDArray[np.uint8], dtype: DType, /) -> _Floats: ...
    def decode(self) -> _Floats: ...

class TensorFile:
    def __init__(
        self, path: str | PathLike[str], math: Math, device: str, threads: int, /
    ) -> None: ...
    def tensors(self) -> list[TensorInfo]: ...
    def matrix(self, name: str, orientation: Orientation, /) -> QuantizedMatrix: ...

def adapter_targets(model: Model, /) -> list[AdapterTarget]: ...
def read_adapter(model: Model, path: Path, /) -> dict[str, LowRankUpdate]: ...
def trace_pass(
    model: Model,
    hooks: HookOptions,
    adjustments: Adjustments,
    hooked: Sequence[str],
    sequences: int,
    tokens: NDArray[np.int32] | None,
    mask: NDArray[np.uint8] | None,
    residual: _Floats | None,
    first_layer: int,
    stop_layer: int | None,
    output: Output,
    tiles: Sequence[Sequence[ImageTile]],
) -> list[Instruction]: ...
def locate_checkpoint(model: Path, /) -> Path: ...
def read_stored_weights(model: Path, read: Callable[[memoryview], None], /) -> None: ...
def resolve_model(
    name: str, on_progress: Callable[[str, int, int], None], checks_family: bool, /
) -> Path: ...

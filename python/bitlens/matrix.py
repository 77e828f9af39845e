"""Single quantized matrices, from checkpoints that need not be language models."""

import os
from typing import Literal

import torch
from torch import Tensor

from bitlens import _core
from bitlens.loading.options import TORCH_DTYPES, Math, choose, dtype_name, resolve


class QuantizedMatrix:
    """One tensor, resident as it is stored; see `TensorFile.matrix`."""

    def __init__(self, matrix: _core.QuantizedMatrix, shape: list[int]) -> None:
        self._matrix = matrix
        self.shape = tuple(shape)
        self.inputs = matrix.inputs
        self.outputs = matrix.outputs
        self.encoding = matrix.encoding
        self.resident_bytes = matrix.resident_bytes

    def __repr__(self) -> str:
        return f"QuantizedMatrix({self.encoding}, {self.inputs} to {self.outputs})"

    def multiply(self, input: Tensor) -> Tensor:
        """Float32 `[..., outputs]` from `[..., inputs]` in float32, bfloat16 or float16."""
        if input.ndim == 0 or input.shape[-1] != self.inputs:
            raise ValueError(f"expected an input [..., {self.inputs}], found {list(input.shape)}")
        if input.dtype not in TORCH_DTYPES.values():
            raise TypeError(f"expected float32, bfloat16 or float16, found {input.dtype}")
        data = input.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        products = self._matrix.multiply(data, _core.DType[dtype_name(input.dtype)])
        return torch.from_numpy(products).view(*input.shape[:-1], self.outputs)

    __call__ = multiply

    def decode(self) -> Tensor:
        """Every value as float32, in the file's shape."""
        return torch.from_numpy(self._matrix.decode()).view(self.shape)


class TensorFile:
    """The tensors of a GGUF, legacy GGML or safetensors checkpoint. Only headers are read."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        math: Math = "exact",
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        chosen = choose(_core.Math, math, "math")
        local = resolve(os.fspath(path), checks_family=False)
        self._file = _core.TensorFile(local, chosen, device, threads or 0)
        self._tensors = {tensor.name: tensor for tensor in self._file.tensors()}

    def tensors(self) -> list[_core.TensorInfo]:
        """Each one's `name`, `shape`, `encoding` and `bytes`."""
        return list(self._tensors.values())

    def matrix(
        self, name: str, orientation: Literal["out_in", "in_out"] = "out_in"
    ) -> QuantizedMatrix:
        """Loads one tensor. No file records its orientation, so that is never guessed."""
        loaded = self._file.matrix(name, choose(_core.Orientation, orientation, "orientation"))
        return QuantizedMatrix(loaded, self._tensors[name].shape)

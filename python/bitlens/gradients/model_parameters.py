"""The parts of `torch.nn.Module` that notebooks call on a model, and its adapter."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import torch
from torch import Tensor

from bitlens import _core
from bitlens.gradients.model_passes import ModelPasses
from bitlens.lens.lora import Lora
from bitlens.lens.read_only import Undecoded


class ModelParameters(ModelPasses):
    """Stored weights are frozen, and only an adapter can be trained."""

    @property
    def device(self) -> torch.device:
        """Where tensors are, wherever the engine runs."""
        return torch.device("cpu")

    @property
    def dtype(self) -> torch.dtype:
        """That of every tensor. `cfg.dtype` is that of the engine's activations."""
        return torch.float32

    def eval(self) -> Self:
        """Does nothing: there is no dropout."""
        return self

    def train(self, mode: bool = True) -> Self:
        """Does nothing: there is no dropout."""
        return self

    def to(
        self, device: str | torch.device | torch.dtype = "cpu", dtype: torch.dtype = torch.float32
    ) -> Self:
        """Accepts only the CPU and float32, as tensors are. `load` chooses the engine's."""
        if str(device) not in ("cpu", "torch.float32") or dtype != torch.float32:
            raise NotImplementedError(
                f"cannot move a model to {device} and {dtype}; pass device= or dtype= to load"
            )
        return self

    cpu = to

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Makes every activation, and any adapter, require a gradient. Stored weights get none."""
        self._records_all = requires_grad
        if self.lora:
            self.lora.requires_grad_(requires_grad)
        return self

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """The stored weights, each decoded only when it is used, and then the adapter's."""
        weights = self.weights
        for name, module in weights.modules.items():
            is_matrix = module.kind == _core.ModuleKind.matrix
            shape = [module.rows, module.columns] if is_matrix else [module.columns]
            yield f"{name}.weight", Undecoded.of(shape, partial(weights.stored, name))
            if module.has_bias:
                yield f"{name}.bias", Undecoded.of(shape[:1], partial(weights.stored_bias, name))
        if self.lora:
            yield from self.lora.named_parameters()

    def parameters(self) -> Iterator[Tensor]:
        """See `named_parameters`."""
        return (parameter for _, parameter in self.named_parameters())

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the adapter's gradients."""
        for parameter in self.lora.parameters() if self.lora else ():
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else torch.zeros_like(parameter)

    def load_lora(self, path: str | os.PathLike[str]) -> Lora:
        """Applies a PEFT, MLX or GGUF adapter unmerged, in place of any before."""
        self.lora = lora = Lora.load(self.engine, path)
        return lora

    def add_lora(
        self, rank: int = 8, alpha: float | None = None, targets: Sequence[str] | None = None
    ) -> Lora:
        """Starts a trainable adapter, in place of any before. `alpha` is by default the rank.

        `targets` end transformers' names for matrices, as PEFT's `target_modules` do. By default
        they are all that PEFT can adapt too, but the head.
        """
        self.lora = lora = Lora.new(self.engine, rank, rank if alpha is None else alpha, targets)
        return lora

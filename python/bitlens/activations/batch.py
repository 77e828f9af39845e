"""The engine's batches, in torch tensors and with Python hooks."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitlens import _core
from bitlens.activations.hooks import Attachment, HookPoint, apply_hooks
from bitlens.activations.saes import by_point
from bitlens.activations.watch import GradientWatch

Floats = NDArray[np.float32]


def as_floats(tensor: Tensor) -> Floats:
    """The same memory, if the tensor is contiguous float32 on the CPU already."""
    return tensor.detach().to("cpu", torch.float32).contiguous().numpy()


def as_token_ids(tokens: Tensor) -> NDArray[np.int32]:
    """Refuses what a cast would silently turn into other tokens."""
    if tokens.is_floating_point() or tokens.dtype == torch.bool:
        raise TypeError(f"expected integer tokens, found {tokens.dtype}")
    narrow = tokens.to("cpu", torch.int32).contiguous()
    if (changed := tokens.cpu()[narrow != tokens.cpu()]).numel():
        raise _core.Error(f"token {changed[0]} is outside the vocabulary")
    return narrow.numpy()


def as_activation(values: Floats, point: HookPoint) -> Tensor:
    """The same memory, but for the experts' numbers, which become integers."""
    activation = torch.from_numpy(values)
    return activation.long() if point.name.endswith("hook_expert_indices") else activation


def call_readers(
    hooks: list[Attachment], values: Floats, watch: GradientWatch | None = None
) -> None:
    """Runs the hooks of one point, none of which edits."""
    activation = as_activation(values, hooks[0].point)
    for hook in hooks:
        hook.function(activation, hook=hook.point)
    if watch is not None:
        watch.note(hooks[0].name, None)


def call_hooks(
    hooks: list[Attachment], values: Floats, watch: GradientWatch | None = None
) -> Floats | None:
    """Runs the hooks of one point, and returns the replacement if they leave one."""
    activation = apply_hooks(hooks, as_activation(values, hooks[0].point))
    if watch is not None:
        watch.note(hooks[0].name, activation)
    # Even the same tensor may have been pointed elsewhere, by assigning to its `data`.
    is_in_place = activation.data_ptr() == values.ctypes.data and activation.is_contiguous()
    if is_in_place and activation.dtype == torch.float32:
        return None
    return as_floats(activation)


def native_input(
    tokens: Tensor | None, mask: Tensor | None, residual: Tensor | None
) -> tuple[int, NDArray[np.int32] | None, NDArray[np.uint8] | None, Floats | None]:
    """The number of sequences, and then the three as the engine takes them."""
    given = {"residual": residual, "tokens": tokens, "attention_mask": mask}
    shapes = {name: list(part.shape[:2]) for name, part in given.items() if part is not None}
    shape = next(iter(shapes.values()))
    if any(other != shape for other in shapes.values()):
        raise ValueError(f"expected one batch and length throughout, found {shapes}")
    return (
        shape[0],
        None if tokens is None else as_token_ids(tokens),
        None if mask is None else (mask != 0).to("cpu", torch.uint8).contiguous().numpy(),
        None if residual is None else as_floats(residual),
    )


class Batch:
    """Sequences that run together. See include/bitlens/batch.h."""

    def __init__(
        self,
        engine: _core.Model,
        options: _core.HookOptions,
        adjustments: _core.Adjustments,
        capacity: int = 0,
        adapter: _core.Adapter | None = None,
    ) -> None:
        self._batch = _core.Batch(engine, options, adjustments, capacity, adapter)
        self._points: list[HookPoint] = []  # Kept for the hooks, should the model go first.

    def set_hooks(self, hooks: Iterable[Attachment], watch: GradientWatch | None = None) -> None:
        """Replaces the hooks, which are all forward ones."""
        by_name = by_point(hooks)
        self._points = [own[0].point for own in by_name.values()]
        self._batch.clear_hooks()
        for name, own in by_name.items():
            edits = any(hook.edits for hook in own)
            call = partial(call_hooks if edits else call_readers, own, watch=watch)
            self._batch.add_hook(name, call, edits)

    def truncate(self, length: int) -> None:
        """Forgets all but the first tokens of each sequence."""
        self._batch.truncate(length)

    def run(
        self,
        tokens: Tensor | None,
        mask: Tensor | None,
        output: _core.Output,
        *,
        residual: Tensor | None = None,
        first_layer: int = 0,
        stop_layer: int | None = None,
        keep: bool = False,
        tiles: Sequence[Sequence[_core.ImageTile]] = (),
    ) -> Tensor:
        """One step over `[batch, pos]` tokens or their residual. `keep` lets it go on."""
        step = self._batch.feed if keep else self._batch.run
        given = native_input(tokens, mask, residual)
        return torch.from_numpy(step(*given, first_layer, stop_layer, output, tiles))

"""What `run_with_cache` records, and the object that it returns."""

import importlib
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from bitlens.activations import names
from bitlens.activations.hooks import Attachment, HookPoint
from bitlens.loading.config import Config

# A tuple holds the arguments of a slice. The axis is always kept.
Positions = int | slice | tuple[int, ...] | Sequence[int] | Tensor | None


class Configured(Protocol):
    """What a cache needs of its model."""

    cfg: Config

    def reduce_without_hooks(self) -> tuple[Any, ...]:
        """What a pickle holds of it."""


def select_positions(activation: Tensor, name: str, positions: Positions) -> Tensor:
    """A copy of some positions, so that the rest can be freed."""
    positions = getattr(positions, "slice", positions)  # TransformerLens's Slice.
    axis = None if positions is None else names.position_axis(name)
    if axis is None:
        return activation
    if isinstance(positions, tuple):
        positions = slice(*positions)
    index = positions if isinstance(positions, slice) else torch.as_tensor(positions)
    return activation.index_select(axis, torch.arange(activation.shape[axis])[index].reshape(-1))


def recording_hooks(
    points: list[HookPoint],
    record: dict[str, Tensor],
    positions: Positions = None,
    remove_batch_dim: bool = False,
    device: str | torch.device | None = None,
    with_gradients: bool = False,
) -> list[Attachment]:
    """Hooks that put the activations of `points` into `record`. A gradient's name ends in _grad."""

    def keep(activation: Tensor, hook: HookPoint, ending: str = "") -> None:
        activation = activation.detach().contiguous()
        has_tokens = not hook.name.startswith(names.TOWER)  # And not tiles and patches.
        kept = select_positions(activation, hook.name, positions if has_tokens else None)
        if remove_batch_dim and has_tokens and names.position_axis(hook.name) is not None:
            if len(kept) != 1:
                raise ValueError(f"cannot remove the batch axis from a batch of {len(kept)}")
            kept = kept[0]
        record[hook.name + ending] = kept if device is None else kept.to(device)

    hooks = [Attachment(point, keep, edits=False) for point in points]
    if with_gradients:
        keep_gradient = partial(keep, ending="_grad")
        hooks += [
            Attachment(point, keep_gradient, edits=False, direction="bwd") for point in points
        ]
    return hooks


class Unhooked:
    """Unpickles as its model, with no hooks."""

    def __init__(self, model: Configured) -> None:
        self._model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return self._model.reduce_without_hooks()


class SavedWithoutHooks:
    """Lets a cache be pickled while its model has hooks attached."""

    model: Configured

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": Unhooked(self.model)}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


class Cache(SavedWithoutHooks, Mapping[Any, Tensor]):
    """Stands in for ActivationCache where transformer-lens is absent: its keys, but no analyses."""

    def __init__(
        self, cache_dict: dict[str, Tensor], model: Configured, has_batch_dim: bool
    ) -> None:
        self.cache_dict = cache_dict
        self.model = model
        self.has_batch_dim = has_batch_dim

    def __getitem__(self, key: str | tuple[Any, ...]) -> Tensor:
        if isinstance(key, str):
            own = key if key in self.cache_dict else names.without_alias(key, self.cache_dict)
            return self.cache_dict[names.full_name(own)]
        name, layer, *part = key
        if layer is not None and layer < 0:
            layer += self.model.cfg.n_layers
        return self.cache_dict[names.full_name(name, layer, *part)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.cache_dict)

    def __len__(self) -> int:
        return len(self.cache_dict)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the cache has no {name}; its analyses need transformer-lens installed"
        )


def wrap_cache(record: dict[str, Tensor], model: Configured, has_batch_dim: bool) -> Any:
    """An ActivationCache if TransformerLens is installed, and otherwise a `Cache`."""
    if importlib.util.find_spec("transformer_lens") is None:
        return Cache(record, model, has_batch_dim)
    analyses = importlib.import_module("bitlens.activations.analyses")
    return analyses.LensCache(record, model, has_batch_dim=has_batch_dim)

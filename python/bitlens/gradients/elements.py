"""The operations that take each token alone. A value is `[batch, pos, ...]`.

A constant has 1 for its batch, and its rows in place of positions. A result may have any shape with
its elements in order, as the instruction says what it is to be.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

GATE_LIMIT = 7  # Of "clamped_silu".


def clamped_silu(x: Tensor) -> Tensor:
    """gpt-oss's gate."""
    x = x.clamp(max=GATE_LIMIT)
    return x * torch.sigmoid(1.702 * x)


NONLINEARITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "relu": torch.relu,
    "relu_squared": lambda x: torch.relu(x).square(),
    "sigmoid": torch.sigmoid,
    "identity": lambda x: x,
    "clamped_silu": clamped_silu,
}


def activate(x: Tensor, up: Tensor | None, function: str) -> Tensor:
    """f(x), times `up` if it is given."""
    x = NONLINEARITIES[function](x)
    if up is None:
        return x
    if function == "clamped_silu":
        up = up.clamp(-GATE_LIMIT, GATE_LIMIT) + 1
    return x * up.reshape_as(x)


def reshape(x: Tensor) -> Tensor:
    """Leaves all to the instruction's shape."""
    return x


def zeros(like: Tensor) -> Tensor:
    """Of the same shape."""
    return torch.zeros_like(like)


def add(x: Tensor, addend: Tensor) -> Tensor:
    """The sum."""
    return x + addend.reshape(*addend.shape[:2], *x.shape[2:])


def divide(x: Tensor, divisors: Tensor) -> Tensor:
    """The quotient."""
    return x / divisors


def soft_cap(x: Tensor, factor: float, cap: float) -> Tensor:
    """cap · tanh(factor · x / cap), or with a cap of 0, factor · x."""
    return cap * torch.tanh(x * (factor / cap)) if cap else x * factor


def clamp(x: Tensor, low: float, high: float) -> Tensor:
    """Holds x between two numbers."""
    return x.clamp(low, high)


def scale_tokens(x: Tensor, factors: Tensor) -> Tensor:
    """Multiplies each token by its own factor."""
    return x.flatten(2) * factors


def spread(array: Tensor, like: Tensor) -> Tensor:
    """A constant's one row, for each token of `like`."""
    return array.expand(*like.shape[:2], -1)


class Centre(torch.autograd.Function):
    """It is its own transpose, which autograd would compute in four passes over the logits."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        """Subtracts the mean."""
        return x - x.mean(dim=-1, keepdim=True)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        """Subtracts the mean."""
        return centre(gradient)


def centre(x: Tensor) -> Tensor:
    """Less the mean over the last axis."""
    centred: Tensor = Centre.apply(x)
    return centred


def measure_norm(x: Tensor, epsilon: float) -> Tensor:
    """What an RMSNorm divides by."""
    return (x.square().mean(dim=-1, keepdim=True) + epsilon).sqrt()


def apply_gain(x: Tensor, gain: Tensor | None, bias: Tensor | None) -> Tensor:
    """Each run of x that is as wide as a norm, times its gain and plus its bias."""
    if gain is not None:
        x = x.flatten(2).unflatten(2, (-1, gain.numel())) * gain.flatten()
    if bias is not None:
        x = x.flatten(2).unflatten(2, (-1, bias.numel())) + bias.flatten()
    return x


def normalize(
    x: Tensor, gain: Tensor | None, bias: Tensor | None, width: int, epsilon: float, centres: int
) -> Tensor:
    """A LayerNorm or an RMSNorm, with a divisor for each run of `width` elements."""
    runs = x if x.shape[-1] == width else x.flatten(2).unflatten(2, (-1, width))
    if not centres:
        return apply_gain(runs / measure_norm(runs, epsilon), gain, bias)
    gain, bias = (part if part is None else part.flatten() for part in (gain, bias))
    return functional.layer_norm(runs, [width], gain, bias, epsilon)


def slice_columns(x: Tensor, first: int, count: int) -> Tensor:
    """Some of each token's elements."""
    return x.flatten(2).narrow(2, first, count)


def join(front: Tensor, back: Tensor) -> Tensor:
    """Each head of `front`, followed by that of `back`."""
    return torch.cat([front, back], dim=-1)


def repeat_heads(x: Tensor, heads: int) -> Tensor:
    """x, or each of its heads, repeated to make `heads` heads."""
    if x.ndim == 3:
        return x.unsqueeze(2).expand(-1, -1, heads, -1)
    return x if x.shape[2] == heads else x.repeat_interleave(heads // x.shape[2], dim=2)


def sum_heads(x: Tensor) -> Tensor:
    """The sum over the heads."""
    return x.sum(dim=2)


def take_last(x: Tensor) -> Tensor:
    """Each sequence's last token."""
    return x[:, -1:]


def place_rows(x: Tensor, source: Tensor, places: list[int], rows: list[int], adds: int) -> Tensor:
    """Puts or adds tokens of `source` to those of x. Both count on across the batch."""
    place = torch.index_add if adds else torch.index_copy
    return place(x.flatten(0, 1), 0, torch.tensor(places), source.flatten(0, 1)[rows]).view_as(x)

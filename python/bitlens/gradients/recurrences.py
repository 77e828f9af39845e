"""Convolutions and recurrences, as src/backends/operations.h defines them. They skip padding."""

import torch
from torch import Tensor
from torch.nn import functional

from bitlens.gradients.elements import NONLINEARITIES, repeat_heads

CHUNK_TOKENS = 32


class RealTokens:
    """Moves each sequence's padding behind its real tokens, where it cannot affect them."""

    def __init__(self, mask: Tensor | None) -> None:
        self._mask = mask
        self._order = (
            None if mask is None else (mask[..., 0] == 0).byte().argsort(dim=1, stable=True)
        )

    def gather(self, x: Tensor) -> Tensor:
        """With the real tokens first."""
        return x if self._order is None else x[torch.arange(len(x))[:, None], self._order]

    def scatter(self, x: Tensor, padding: Tensor) -> Tensor:
        """Undoes `gather`, and gives the padding the values that `padding` has there."""
        if self._order is None or self._mask is None:
            return x
        x = x[torch.arange(len(x))[:, None], self._order.argsort(dim=1)]
        return torch.where(self._mask != 0, x.flatten(2), padding.flatten(2))


def convolve(
    mask: Tensor | None, x: Tensor, kernel: Tensor, bias: Tensor | None, function: str
) -> Tensor:
    """f of a causal convolution of each channel. `kernel` has the oldest tap first."""
    real, length = RealTokens(mask), x.shape[1]
    padded = functional.pad(real.gather(x).flatten(2), (0, 0, kernel.shape[1] - 1, 0))
    total = x.new_zeros(()) if bias is None else bias
    for first, tap in enumerate(kernel[0]):
        total = torch.addcmul(total, padded[:, first : first + length], tap)
    return real.scatter(NONLINEARITIES[function](total), x)


def scan(
    mask: Tensor | None,
    x: Tensor,
    steps: Tensor,
    gate: Tensor,
    b: Tensor,
    c: Tensor,
    decay: Tensor,
    skip: Tensor,
) -> Tensor:
    """Mamba's selective scan, a token at a time. The state is `[batch, states, channels]`."""
    real = RealTokens(mask)
    parts = (real.gather(part).unbind(1) for part in (x, functional.softplus(steps), b, c))
    state, outputs = torch.zeros_like(decay), []
    for value, step, write, read in zip(*parts, strict=True):
        state = (step[:, None] * decay).exp() * state + write[..., None] * (step * value)[:, None]
        outputs.append((read[..., None] * state).sum(dim=1) + skip[0] * value)
    return real.scatter(torch.stack(outputs, dim=1) * functional.silu(real.gather(gate)), x)


def advance_chunk(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, rate: Tensor, corrects: bool
) -> tuple[Tensor, Tensor]:
    """The outputs of some tokens, and the state after them. All are `[batch, heads, tokens, ...]`.

    Autograd then keeps one state for a chunk, and not one for each token.
    """
    tokens = q.shape[2]
    between = log_decay.expand(-1, -1, -1, tokens).tril(-1).cumsum(dim=2).exp().tril()
    since_start = log_decay.cumsum(dim=2).exp()
    if corrects:  # By the delta rule, each change depends on those before it.
        overlaps = rate * between * (k @ k.mT)
        wanted = rate * (v - since_start * (k @ state))
        changes = torch.linalg.solve_triangular(overlaps, wanted, upper=False, unitriangular=True)
    else:
        changes = rate * v
    outputs = since_start * (q @ state) + (between * (q @ k.mT)) @ changes
    return outputs, since_start[:, :, -1:] * state + (between[:, :, -1:] * k.mT) @ changes


def linear_attention(
    mask: Tensor | None,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    decay: Tensor,
    strength: Tensor | None,
    rates: Tensor,
    decay_bias: Tensor,
    skip: Tensor | None,
    is_tiled: int,
) -> Tensor:
    """Gated DeltaNet, or without `strength`, Mamba-2."""
    real, heads = RealTokens(mask), v.shape[2]
    q, k = (
        x.repeat(1, 1, heads // x.shape[2], 1) if is_tiled else repeat_heads(x, heads)
        for x in (q, k)
    )
    step = functional.softplus(decay + decay_bias)
    rate = step if strength is None else torch.sigmoid(strength)
    parts = (q, k, v, (rates * step)[..., None], rate[..., None])
    chunks = (real.gather(part).transpose(1, 2).split(CHUNK_TOKENS, dim=2) for part in parts)
    state, outputs = v.new_zeros(len(v), heads, k.shape[-1], v.shape[-1]), []
    for own_q, own_k, own_v, own_decay, own_rate in zip(*chunks, strict=True):
        output, state = advance_chunk(
            state, own_q, own_k, own_v, own_decay, own_rate, strength is not None
        )
        outputs.append(output if skip is None else output + skip.view(-1, 1, 1) * own_v)
    return real.scatter(torch.cat(outputs, dim=2).transpose(1, 2), torch.zeros_like(v))

"""RoPE and attention. Queries, keys and values are `[batch, pos, heads, d_head]`."""

import torch
from torch import Tensor
from torch.nn import functional

from bitlens.gradients.elements import repeat_heads, soft_cap

# Beyond this, attention keeps no pattern for autograd, and has no second derivative.
MOST_TOKENS_WITH_A_PATTERN = 128


def rotate(x: Tensor, table: Tensor, parts: int, is_adjacent: int) -> Tensor:
    """RoPE on each of the equal `parts` of each head. `table` has cosines, and then sines."""
    cos, sin = table.view(*table.shape[:2], 2, 1, parts, -1).unbind(2)
    pairs = cos.shape[-1]
    x = x.reshape(*x.shape[:2], -1, parts, x.shape[-1] // parts)
    turning, rest = x.split([2 * pairs, x.shape[-1] - 2 * pairs], dim=-1)
    axis = -1 if is_adjacent else -2
    first, second = turning.unflatten(-1, (pairs, 2) if is_adjacent else (2, pairs)).unbind(axis)
    turned = torch.stack([first * cos - second * sin, second * cos + first * sin], dim=axis)
    return torch.cat([turned.flatten(-2), rest], dim=-1) if rest.numel() else turned


def find_visible(q: Tensor, mask: Tensor | None, last: Tensor | None, window: int) -> Tensor:
    """`[batch or 1, 1, queries, keys]`. `last` is the last key that each query sees."""
    keys = torch.arange(q.shape[1])
    queries = keys[None, :, None]
    visible = keys <= (queries if last is None else last)
    if window:
        visible = visible & (keys > queries - window)
    return (visible if mask is None else visible & (mask.mT != 0)).unsqueeze(1)


def heads_first(x: Tensor, heads: int) -> Tensor:
    """`[batch, heads, pos, d_head]`, with a copy of its group's for each head."""
    return repeat_heads(x, heads).transpose(1, 2)


def attend(q: Tensor, k: Tensor, v: Tensor, visible: Tensor, scale: float) -> Tensor:
    """A query that sees no key gets zeros."""
    if q.shape[1] <= MOST_TOKENS_WITH_A_PATTERN:
        return mix_values(softmax(score_keys(q, k, visible, scale, 0), None), v)
    is_blind = ~visible.any(dim=-1, keepdim=True)
    q, k, v = (heads_first(x, q.shape[2]) for x in (q, k, v))
    z = functional.scaled_dot_product_attention(q, k, v, visible | is_blind, scale=scale)
    return (z.masked_fill(is_blind, 0) if is_blind.any() else z).transpose(1, 2)


def score_keys(q: Tensor, k: Tensor, visible: Tensor, scale: float, cap: float) -> Tensor:
    """`[batch, heads, queries, keys]`: scaled, capped, and masked with −inf."""
    scores = (scale * q).transpose(1, 2) @ heads_first(k, q.shape[2]).mT
    return (soft_cap(scores, 1, cap) if cap else scores) + torch.where(visible, 0, -torch.inf)


def softmax(scores: Tensor, sinks: Tensor | None) -> Tensor:
    """The pattern. A sink is a score of each head that has no value."""
    if sinks is not None:
        sinks = sinks.reshape(-1, 1, 1).expand(*scores.shape[:-1], 1)
        return torch.cat([scores, sinks], dim=-1).softmax(dim=-1)[..., :-1]
    is_blind = scores.amax(dim=-1, keepdim=True) == -torch.inf
    if not is_blind.any():
        return scores.softmax(dim=-1)
    return scores.masked_fill(is_blind, 0).softmax(dim=-1).masked_fill(is_blind, 0)


def mix_values(pattern: Tensor, v: Tensor) -> Tensor:
    """Attention's output, from its pattern."""
    return (pattern @ heads_first(v, pattern.shape[1])).transpose(1, 2)

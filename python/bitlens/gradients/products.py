"""Products with packed weights, as autograd functions. The weights themselves get no gradient."""

from typing import Any

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import as_floats
from bitlens.lens.lora import Factors

DECODED_ROWS = 256


class Product(torch.autograd.Function):
    """From `[..., heads * columns]` to `[..., rows]`, or if it is transposed, the other way."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, packed: _core.PackedWeights, heads: int, is_transposed: bool
    ) -> Tensor:
        """Multiplies."""
        ctx.product = packed, heads, is_transposed
        multiply = packed.multiply_transposed if is_transposed else packed.multiply
        width = heads * packed.columns if is_transposed else packed.rows
        product = multiply(as_floats(x), heads, torch.get_num_threads())
        return torch.from_numpy(product.reshape(*x.shape[:-1], width))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        """The opposite product. A metric often reads few tokens' logits, and the rest is zeros."""
        packed, heads, is_transposed = ctx.product
        used = None
        if packed.rows > 8 * packed.columns and not gradient.requires_grad:
            used = (gradient.amax(dim=-1) != 0) | (gradient.amin(dim=-1) != 0)
        if used is None or used.float().mean() > 0.8:  # Picking rows costs a copy of them.
            return Product.apply(gradient, packed, heads, not is_transposed), None, None, None
        some = Product.apply(gradient[used], packed, heads, not is_transposed)
        whole = some.new_zeros(*gradient.shape[:-1], some.shape[-1])
        whole[used] = some
        return whole, None, None, None


class HeadShares(torch.autograd.Function):
    """From `[batch, pos, heads, d_head]` to what each head adds, `[batch, pos, heads, rows]`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, packed: _core.PackedWeights) -> Tensor:
        """Multiplies."""
        ctx.packed = packed
        shares = packed.multiply_each_head(as_floats(x), x.shape[2], torch.get_num_threads())
        return torch.from_numpy(shares.reshape(*x.shape[:3], packed.rows))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        """Unless a hook has told the heads apart, one ordinary product serves them all."""
        packed, heads = ctx.packed, gradient.shape[2]
        if torch.equal(gradient, gradient[:, :, :1].expand_as(gradient)):
            joined = Product.apply(gradient[:, :, 0], packed, 1, True)
            return joined.unflatten(-1, (heads, -1)), None
        total = gradient.new_zeros(*gradient.shape[:3], packed.columns // heads)
        for index, band in enumerate(gradient.split(DECODED_ROWS, dim=-1)):
            rows = torch.from_numpy(packed.decode_rows(index * DECODED_ROWS, band.shape[-1]))
            total = total + torch.einsum("bphr,rhd->bphd", band, rows.unflatten(1, (heads, -1)))
        return total, None


class Linear:
    """A packed matrix with its bias, and with any adapter's factors."""

    def __init__(self, packed: _core.PackedWeights, factors: Factors | None) -> None:
        self.packed = packed
        self.factors = factors

    def __call__(self, x: Tensor, heads: int = 1) -> Tensor:
        """From `[..., heads * columns]` to `[..., rows]`. Each head meets its own rows."""
        product: Tensor = Product.apply(x, self.packed, heads, False)
        if (bias := self.packed.bias) is not None:
            product += torch.from_numpy(bias).flatten()
        if self.factors is None:
            return product
        down, up, scale = self.factors
        narrow = scale * (x.unflatten(-1, (heads, -1)) @ down.T)
        update = torch.einsum("...hr,hdr->...hd", narrow, up.unflatten(0, (heads, -1)))
        return product + update.flatten(-2)


def project(x: Tensor, linear: Linear, width: int = 0) -> Tensor:
    """x · Wᵀ + bias. If x has heads, each meets the `width` rows of its own, or of its group."""
    if x.ndim == 3:
        return linear(x)
    heads = linear.packed.rows // width if width else x.shape[2]
    by_turn = x.unflatten(2, (heads, -1)).transpose(2, 3)
    product: Tensor = linear(by_turn.flatten(-2), heads).unflatten(-1, (heads, -1))
    return product.transpose(2, 3)


def project_transposed(x: Tensor, linear: Linear) -> Tensor:
    """x · W, where each head of x meets only its own rows."""
    product: Tensor = Product.apply(x.flatten(2), linear.packed, x.shape[2], True)
    return product


def project_each_head(x: Tensor, linear: Linear) -> Tensor:
    """Each head's share of x · Wᵀ."""
    shares: Tensor = HeadShares.apply(x, linear.packed)
    if linear.factors is None:
        return shares
    down, up, scale = linear.factors
    narrow = torch.einsum("bphd,rhd->bphr", x, down.unflatten(1, x.shape[2:]))
    return shares + scale * narrow @ up.T

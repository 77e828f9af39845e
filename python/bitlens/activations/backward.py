"""Calling backward hooks, from within torch's autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bitlens.activations.hooks import Attachment, apply_hooks

# Stands in for the weights, which make a torch model's activations require gradients.
ANCHOR = torch.zeros(0, requires_grad=True)


class GradientPoint(torch.autograd.Function):
    """The identity, which hands its gradient to hooks."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, anchor: Tensor, hooks: Sequence[Attachment]) -> Tensor:
        """The same memory."""
        ctx.hooks = hooks
        ctx.points = [hook.point for hook in hooks]  # Kept, should the model go first.
        return x.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        """Hooks that may edit get a copy, as autograd gives one tensor to both terms of a sum."""
        if any(hook.edits for hook in ctx.hooks):
            gradient = gradient.clone(memory_format=torch.contiguous_format)
        if ctx.hooks:
            gradient = apply_hooks(ctx.hooks, gradient).to(gradient)
        return gradient, None, None


def with_gradient(x: Tensor, hooks: Sequence[Attachment] = ()) -> Tensor:
    """x, which from here on requires a gradient, and gives that to `hooks`."""
    if not x.is_floating_point():
        return x
    tracked: Tensor = GradientPoint.apply(x, ANCHOR, hooks)
    return tracked


def call_backward_hooks(metric: Tensor) -> None:
    """As `metric.backward()`, but no parameter's `grad` changes."""
    torch.autograd.grad(metric, ANCHOR, allow_unused=True)

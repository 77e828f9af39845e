"""The hooks of a pass that runs in torch."""

from collections import deque
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from bitlens.activations.backward import with_gradient
from bitlens.activations.hooks import Attachment, apply_hooks
from bitlens.activations.saes import by_point


class HookCalls:
    """`earlier` has the results of calls that were made already, which are not made again."""

    def __init__(
        self, hooks: Iterable[Attachment], earlier: Mapping[str, deque[Tensor | None]]
    ) -> None:
        self._earlier = earlier
        points = by_point(hooks).items()
        self.forward = {name: [h for h in own if h.direction == "fwd"] for name, own in points}
        self.backward = {name: [h for h in own if h.direction == "bwd"] for name, own in points}

    def has_forward(self, name: str) -> bool:
        """Whether a point has forward hooks. "{}" in its name stands for any expert."""
        if "{}" not in name:
            return bool(self.forward.get(name))
        start, end = name.split("{}")
        return any(
            own and n.startswith(start) and n.endswith(end) for n, own in self.forward.items()
        )

    def call(self, name: str, x: Tensor, expert: int = 0) -> Tensor:
        """What the hooks of a point leave. Its backward hooks get the gradient of that."""
        name = name.format(expert)
        if results := self._earlier.get(name):
            result = results.popleft()
            x = x if result is None else self._as_activation(result, x)
        elif hooks := self.forward.get(name):
            if any(hook.edits for hook in hooks):  # Autograd and other branches may hold x.
                own = x.clone(memory_format=torch.contiguous_format)
                x = self._as_activation(apply_hooks(hooks, own), x)
            else:
                apply_hooks(hooks, x.contiguous())
        return with_gradient(x, hooks) if (hooks := self.backward.get(name)) else x

    @staticmethod
    def _as_activation(result: Tensor, before: Tensor) -> Tensor:
        if result.is_inference():  # Autograd could not save it.
            result = result.clone()
        return result.to(before) if before.is_floating_point() else result

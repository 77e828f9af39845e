"""Sparse autoencoders in place of activations, with SAELens's names for what is inside them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bitlens.activations import names
from bitlens.activations.backward import with_gradient
from bitlens.activations.hooks import Attachment, HookPoint, among, apply_hooks

OUTER_POINTS = ("hook_sae_error", "hook_sae_output")


@dataclass(frozen=True, eq=False)
class Splice:
    """A hook that gives an SAE's reconstruction, and calls `inner` on the SAE's own points."""

    sae: Any
    adds_error: bool
    inner: tuple[Attachment, ...] = ()

    @property
    def point_names(self) -> list[str]:
        """Those of the SAE, such as "hook_sae_acts_post"."""
        own = [name for name in self.sae.hook_dict if name not in OUTER_POINTS]
        return own + list(OUTER_POINTS if self.adds_error else OUTER_POINTS[1:])

    def __call__(self, x: Tensor, hook: HookPoint) -> Tensor:
        """The error is that of the SAE with no hooks, so an edit of a feature still counts."""
        with self._without_its_own_error():
            with ExitStack() as stack:
                for name, module in self.sae.hook_dict.items():
                    if name not in OUTER_POINTS:
                        call = partial(self._call_from_module, name)
                        stack.enter_context(module.register_forward_hook(call))
                output = self.sae(x.clone() if self.adds_error else x).to(x)
            if self.adds_error:
                with torch.no_grad():
                    error = x - self.sae(x).to(x)
                output = output + self._call("hook_sae_error", error)
        return self._call("hook_sae_output", output)

    @contextmanager
    def _without_its_own_error(self) -> Iterator[None]:
        if not getattr(self.sae, "use_error_term", False):
            yield
            return
        self.sae.use_error_term = False
        try:
            yield
        finally:
            self.sae.use_error_term = True

    def _call_from_module(self, name: str, module: object, inputs: object, x: Tensor) -> Tensor:
        return self._call(name, x)

    def _call(self, name: str, x: Tensor) -> Tensor:
        own = [hook for hook in self.inner if hook.name.endswith(f".{name}")]
        if hooks := among(own, "fwd"):
            x = apply_hooks(hooks, x.clone() if any(hook.edits for hook in hooks) else x)
        return with_gradient(x, hooks) if (hooks := among(own, "bwd")) else x


def by_point(hooks: Iterable[Attachment]) -> dict[str, list[Attachment]]:
    """Hooks by the names of the model's points. Those within an SAE go into its `Splice`."""
    outer: dict[str, list[Attachment]] = defaultdict(list)
    inner: dict[str, list[Attachment]] = defaultdict(list)
    for hook in hooks:
        (inner if names.SAE in hook.name else outer)[names.without_sae(hook.name)].append(hook)
    for name, own in inner.items():
        for place, hook in enumerate(outer[name]):
            if isinstance(hook.function, Splice):
                outer[name][place] = copy(hook)
                outer[name][place].function = replace(hook.function, inner=tuple(own))
    return {name: own for name, own in outer.items() if own}

"""Attaching hooks to an engine, and turning on the points behind flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.cache import Positions, recording_hooks
from bitlens.activations.hooks import (
    HookFunction,
    HookList,
    HookPoint,
    HookRegistry,
    NamesFilter,
    Selector,
    among,
)
from bitlens.activations.saes import Splice
from bitlens.loading.config import Config


class ModelHooks:
    """Hooks that outlast a call. Those of `run_with_hooks` belong to their call alone."""

    def __init__(self, engine: _core.Model, cfg: Config) -> None:
        self.cfg = cfg
        self.registry = HookRegistry(engine, cfg)

    @property
    def hook_dict(self) -> dict[str, HookPoint]:
        """Every hook point by name, those behind a flag included."""
        return self.registry.points

    mod_dict = hook_dict

    def hook_points(self) -> list[HookPoint]:
        """Every hook point, in the order of a pass."""
        return list(self.registry.points.values())

    @property
    def hook_embed(self) -> HookPoint:
        """The one point that belongs to no component of every model."""
        return self.registry.points["hook_embed"]

    def add_hook(
        self,
        name: Selector,
        hook: HookFunction,
        dir: str = "fwd",
        is_permanent: bool = False,
        prepend: bool = False,
        level: int | None = None,
    ) -> None:
        """Calls `hook(activation, hook=point)` in every later call, until `reset_hooks`.

        A hook may read its float32 tensor, keep it, edit it in place, or return a replacement.
        With `dir="bwd"`, that tensor is the activation's gradient. `level` is for `reset_hooks`.
        """
        self.registry.attach(self.registry.bind([(name, hook)], is_permanent, dir, level), prepend)

    def add_perma_hook(self, name: Selector, hook: HookFunction, dir: str = "fwd") -> None:
        """Adds a hook that `reset_hooks` leaves unless it is told otherwise."""
        self.add_hook(name, hook, dir, is_permanent=True)

    def get_caching_hooks(
        self,
        names_filter: NamesFilter = None,
        incl_bwd: bool = False,
        device: str | torch.device | None = None,
        remove_batch_dim: bool = False,
        cache: dict[str, Tensor] | None = None,
        pos_slice: Positions = None,
    ) -> tuple[dict[str, Tensor], list[tuple[str, HookFunction]], list[Any]]:
        """A dictionary, and the `fwd_hooks` and `bwd_hooks` that fill it."""
        record = {} if cache is None else cache
        points = self.registry.select(names_filter)
        hooks = recording_hooks(points, record, pos_slice, remove_batch_dim, device, incl_bwd)
        forward, backward = (
            [(h.name, h.function) for h in among(hooks, d)] for d in ("fwd", "bwd")
        )
        return record, forward, backward

    def add_caching_hooks(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Attaches the hooks of `get_caching_hooks`, and returns their cache."""
        record, forward, backward = self.get_caching_hooks(*args, **kwargs)
        self.registry.attach(
            self.registry.bind(forward) + self.registry.bind(backward, direction="bwd")
        )
        return record

    def reset_hooks(
        self,
        clear_contexts: bool = True,
        direction: str = "both",
        including_permanent: bool = False,
        level: int | None = None,
    ) -> None:
        """Detaches the hooks, or only those that were added with a `level`. SAEs stay."""
        hooks = among(self.registry.attached, direction, level)
        leaving = [hook for hook in hooks if not isinstance(hook.function, Splice)]
        self.registry.detach(leaving, including_permanent)
        if clear_contexts:
            self.registry.clear_contexts()

    @contextmanager
    def hooks(
        self,
        fwd_hooks: HookList = (),
        bwd_hooks: HookList = (),
        reset_hooks_end: bool = True,
        clear_contexts: bool = False,
    ) -> Iterator[Self]:
        """Attaches hooks for the length of a `with` block."""
        hooks = self.registry.bind(fwd_hooks) + self.registry.bind(bwd_hooks, direction="bwd")
        try:
            self.registry.attach(hooks)
            yield self
        finally:
            if reset_hooks_end:
                self.registry.detach(hooks)
            if reset_hooks_end and clear_contexts:
                self.registry.clear_contexts()

    def set_use_split_qkv_input(self, use_split_qkv_input: bool) -> None:
        """Offers `hook_q_input`, `hook_k_input` and `hook_v_input`."""
        self.cfg.use_split_qkv_input = use_split_qkv_input

    def set_use_attn_result(self, use_attn_result: bool) -> None:
        """Offers `attn.hook_result`."""
        self.cfg.use_attn_result = use_attn_result

    def set_use_hook_mlp_in(self, use_hook_mlp_in: bool) -> None:
        """Offers `hook_mlp_in`."""
        self.cfg.use_hook_mlp_in = use_hook_mlp_in

    def set_ungroup_grouped_query_attention(self, ungroup_grouped_query_attention: bool) -> None:
        """Gives each head its own copy of its group's keys and values."""
        self.cfg.ungroup_grouped_query_attention = ungroup_grouped_query_attention

"""Embeddings and reranking: BERT and its kin, and decoders that pool."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import Floats, as_floats
from bitlens.activations.hooks import HookFunction, HookList, Selector
from bitlens.loading.options import Math, Source, dtype_name, lasting_name, resolve


class Point(NamedTuple):
    """What a hook is given as `hook`."""

    name: str


def call_hook(function: HookFunction, point: Point, values: Floats) -> Floats | None:
    """Runs one hook, and returns its replacement if it leaves one."""
    result = function(torch.from_numpy(values), hook=point)
    if result is not None and result.shape != values.shape:
        found, expected = list(result.shape), list(values.shape)
        raise ValueError(f"a hook on {point.name} returned the shape {found}; expected {expected}")
    return None if result is None else as_floats(result)


class Embedder:
    """A model that embeds texts, or a cross-encoder. The options are those of `load`.

    Hooks are `(name or predicate, hook)` pairs. Each sees one text at a time, as `[1, pos, ...]`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        dtype: str | torch.dtype | None = "auto",
        math: Math = "exact",
        quantize: str | None = None,
        device: str | torch.device = "cpu",
        threads: int | None = None,
        context: int | None = None,
    ) -> None:
        name = lasting_name(model, revision)
        sizes = (threads or 0, context or 0)
        source = Source(name, dtype_name(dtype), math, "auto", quantize, str(device), *sizes)
        self._engine = _core.Embedder.load(resolve(name), source.load_options())
        self._turn = threading.RLock()

    def embed(
        self, texts: str | Iterable[str], prompt_name: str = "", fwd_hooks: HookList = ()
    ) -> Tensor:
        """`[texts, width]`, or `[width]` for one text, pooled as the checkpoint says."""
        with self._hooked(fwd_hooks):
            rows = self._engine.embed(
                [texts] if isinstance(texts, str) else list(texts), prompt_name
            )
        return torch.from_numpy(rows[0] if isinstance(texts, str) else rows)

    def score(self, query: str, documents: Sequence[str], fwd_hooks: HookList = ()) -> Tensor:
        """`[documents]`: how well each answers the query. Several labels add an axis."""
        with self._hooked(fwd_hooks):
            return torch.from_numpy(self._engine.score(query, documents)).squeeze(1)

    def run_with_cache(
        self, text: str, names_filter: Selector | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """A text's embedding, and the activations that `names_filter` picks, or all."""
        cache: dict[str, Tensor] = {}

        def keep(activation: Tensor, hook: Point) -> None:
            cache[hook.name] = activation.clone()

        return self.embed(text, fwd_hooks=[(names_filter or (lambda _: True), keep)]), cache

    def hook_names(self, wanted: Callable[[str], bool] | None = None) -> list[str]:
        """Every activation in the order of a pass, or those that a predicate picks."""
        return list(filter(wanted, self._engine.hook_names()))

    @contextmanager
    def _hooked(self, hooks: HookList) -> Iterator[None]:
        with self._turn:
            try:
                for selector, function in hooks:
                    for name in (
                        [selector] if isinstance(selector, str) else self.hook_names(selector)
                    ):
                        self._engine.add_hook(name, partial(call_hook, function, Point(name)), True)
                yield
            finally:
                self._engine.clear_hooks()

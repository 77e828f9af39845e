"""Runs the patches of a sweep with as little work as gives the same bits.

A patch cannot affect earlier layers or earlier positions. So each resumes from the unpatched run's
residual at its layer, behind that run's keys and values, and those of one layer share a step.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations import names
from bitlens.activations.cache import recording_hooks
from bitlens.activations.hooks import Attachment, HookPoint
from bitlens.loading.config import Config
from bitlens.model import Model

Tiles = Sequence[Sequence[_core.ImageTile]]  # Of each sequence.

HEAD_INPUTS = ("hook_q_input", "hook_k_input", "hook_v_input", "hook_attn_in")


class Patch(NamedTuple):
    """A part of one layer's activation. None stands for all."""

    layer: int
    position: int | None
    head: int | None

    @property
    def place(self) -> tuple[int, ...]:
        """Its place among the results."""
        return tuple(part for part in self if part is not None)

    def part_of(self, activation: Tensor, start: int = 0) -> Tensor:
        """A view of it in `[batch, pos, ...]`, of which the first position is `start`."""
        if self.position is not None:
            activation = activation.narrow(1, self.position - start, 1)
        return activation if self.head is None else activation.select(2, self.head)


class Step(NamedTuple):
    """Patches of one layer that run together, from the position `start` on."""

    start: int
    patches: list[Patch]


def by_position(activation: Tensor, name: str) -> Tensor:
    """A view with the positions second, and any heads third."""
    return activation.transpose(1, 2) if names.position_axis(name) == 2 else activation


def resid_pre(layer: int) -> str:
    """The name of the residual that enters a layer."""
    return f"blocks.{layer}.hook_resid_pre"


class PatchedRuns:
    """The corrupted run, and variants of it."""

    def __init__(
        self,
        model: Model,
        cfg: Config,
        points: dict[int, HookPoint],
        tokens: Tensor,
        mask: Tensor | None,
        only_last: bool,
        tiles: Tiles = (),
    ) -> None:
        self.points = points
        self.clean: dict[int, Tensor] = {}
        self._model, self._cfg = model, cfg
        self._tokens, self._mask, self._tiles = tokens, mask, list(tiles)
        self._output = _core.Output.last_logits if only_last else _core.Output.logits
        self._attached = model.registry.active()
        self._is_in_tower = any(point.name.startswith(names.TOWER) for point in points.values())
        self._runs_whole = bool(self._attached) or self._is_in_tower
        traits = model.weights.traits
        self._skips_layers = traits.can_start_anywhere and not self._runs_whole
        self._skips_positions = traits.can_branch and not self._runs_whole

        self._corrupted: dict[str, Tensor] = {}
        residuals = [model.hook_dict[resid_pre(layer)] for layer in points if not self._is_in_tower]
        hooks = recording_hooks([*residuals, *self._recorded_points()], self._corrupted)
        self._batch = model.new_batch(hooks, tokens.shape[1], cfg.hook_options())
        self._baseline = self._batch.run(
            tokens, mask, self._output, keep=self._skips_positions, tiles=tiles
        )

    def record(self, tokens: Tensor, mask: Tensor | None, tiles: Tiles = ()) -> dict[str, Tensor]:
        """What a sweep needs of another input."""
        record: dict[str, Tensor] = {}
        hooks = recording_hooks(self._recorded_points(), record)
        batch = self._model.new_batch(hooks, options=self._cfg.hook_options())
        batch.run(tokens, mask, _core.Output.nothing, tiles=tiles)
        return record

    def take_clean(self, cache: Any) -> None:
        """Takes the activations to patch in from a cache."""
        for layer, point in self.points.items():
            self.clean[layer] = self._activation(cache, layer)
            found, expected = (
                self.clean[layer].shape,
                self._activation(self._corrupted, layer).shape,
            )
            if found != expected:
                raise ValueError(
                    f"the clean {point.name} is {list(found)}, but the corrupted {list(expected)}"
                )

    def measure_baseline(self, metric: Callable[[Tensor], Any]) -> float:
        """The metric with no patch."""
        return as_number(metric(self._baseline.clone()))

    def measure(
        self, patches: list[Patch], metric: Callable[[Tensor], Any], baseline: float
    ) -> Iterator[tuple[Patch, float]]:
        """The metric after each patch, in any order."""
        starts = {patch: self._first_change(patch) for patch in patches}
        yield from ((patch, baseline) for patch, start in starts.items() if start is None)
        whole = torch.empty_like(self._baseline)
        for step in self._plan({key: start for key, start in starts.items() if start is not None}):
            for patch, logits in zip(step.patches, self._run(step), strict=True):
                if logits.shape == whole.shape:
                    yield patch, as_number(metric(logits))
                    continue
                whole[:, : step.start] = self._baseline[:, : step.start]  # The metric may edit it.
                whole[:, step.start :] = logits
                yield patch, as_number(metric(whole))

    def _recorded_points(self) -> list[HookPoint]:
        """Unless hooks edit them, per-head inputs are the residual, which takes far less room."""
        return [
            self._model.hook_dict[resid_pre(layer)]
            if point.name.endswith(HEAD_INPUTS) and not self._runs_whole
            else point
            for layer, point in self.points.items()
        ]

    def _activation(self, cache: Any, layer: int) -> Tensor:
        name, held = self.points[layer].name, cache.keys()
        if name in held:
            return torch.as_tensor(cache[name])
        if not name.endswith(HEAD_INPUTS) or self._is_in_tower or resid_pre(layer) not in held:
            raise KeyError(f"the clean cache lacks {name}")
        traits = self._model.weights.traits.layers[layer]
        is_grouped = name.endswith(("k_input", "v_input"))
        is_grouped &= not self._cfg.ungroup_grouped_query_attention
        residual = torch.as_tensor(cache[resid_pre(layer)])
        heads = traits.kv_heads if is_grouped else traits.heads
        return residual.unsqueeze(-2).expand(*residual.shape[:-1], heads, -1)

    def _first_change(self, patch: Patch) -> int | None:
        """Where a patch's run must start. None: it changes nothing."""
        if self._runs_whole:
            return 0
        name = self.points[patch.layer].name
        clean = patch.part_of(by_position(self.clean[patch.layer], name))
        corrupted = patch.part_of(by_position(self._activation(self._corrupted, patch.layer), name))
        changed = (clean != corrupted).transpose(0, 1).flatten(1).any(dim=1).nonzero()
        if len(changed) == 0:
            return None
        start = (patch.position or 0) + int(changed[0]) if self._skips_positions else 0
        # No run can resume inside a tile.
        every = [tile for tiles in self._tiles for tile in tiles]
        for tile in sorted(every, key=lambda tile: -tile.first):
            start = tile.first if tile.first < start < tile.end else start
        return start

    def _plan(self, starts: dict[Patch, int]) -> list[Step]:
        """The latest start comes first, because a step overwrites the keys from its start on."""
        sequences, length = self._tokens.shape
        most_tokens = 0 if self._runs_whole else self._model.engine.info.batch_size
        steps: list[Step] = []
        for patch in sorted(starts, key=lambda patch: (patch.layer, starts[patch])):
            last = steps[-1] if steps and steps[-1].patches[0].layer == patch.layer else None
            if last is not None:
                tokens = sequences * (length - last.start)
                # A few wasted tokens cost less than reading the weights once more.
                waste = sequences * (starts[patch] - last.start)
                if (len(last.patches) + 1) * tokens <= most_tokens and waste <= 8:
                    last.patches.append(patch)
                    continue
            steps.append(Step(starts[patch], [patch]))
        return sorted(steps, key=lambda step: -step.start)

    def _run(self, step: Step) -> tuple[Tensor, ...]:
        """Each patch's logits, from the step's start on."""
        layer, sequences = step.patches[0].layer, len(self._tokens)
        point = self.points[layer]
        clean = by_position(self.clean[layer], point.name)[:, step.start :]

        def apply(activation: Tensor, hook: HookPoint) -> None:
            variants = by_position(activation, hook.name).chunk(len(step.patches))
            for patch, variant in zip(step.patches, variants, strict=True):
                patch.part_of(variant, step.start).copy_(patch.part_of(clean, step.start))

        def for_each_patch(tensor: Tensor | None) -> Tensor | None:
            return (
                None if tensor is None else torch.cat([tensor[:, step.start :]] * len(step.patches))
            )

        self._batch.truncate(step.start)
        self._batch.set_hooks([*self._attached, Attachment(point, apply)])
        logits = self._batch.run(
            for_each_patch(self._tokens),
            for_each_patch(self._mask),
            self._output,
            residual=for_each_patch(self._corrupted[resid_pre(layer)])
            if self._skips_layers
            else None,
            first_layer=layer if self._skips_layers else 0,
            tiles=self._tiles * len(step.patches),
        )
        return tuple(logits.split(sequences))


def as_number(result: Any) -> float:
    """A metric's result."""
    value = torch.as_tensor(result)
    if value.numel() != 1:
        raise ValueError(f"expected the metric to give one number, found {list(value.shape)}")
    return float(value)

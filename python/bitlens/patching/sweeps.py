"""Activation patching sweeps: put each part of a clean run into a corrupted one, and measure."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from bitlens.activations import names
from bitlens.activations.hooks import HookPoint
from bitlens.images.prompt import tiles_in
from bitlens.loading.config import Config
from bitlens.model import Model
from bitlens.patching import plots
from bitlens.patching.patched_runs import Patch, PatchedRuns, by_position
from bitlens.progress import ProgressBar
from bitlens.text.model_text import Input, Tokens, texts_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Metric = Callable[[Tensor], Tensor | float]
By = Literal["layer", "position", "head", "position_and_head"]

AXES = {
    "layer": (),
    "position": ("position",),
    "head": ("head",),
    "position_and_head": ("position", "head"),
}
# The flag that each of these needs, which a sweep sets for itself.
FLAGS = {
    "hook_q_input": "use_split_qkv_input",
    "hook_k_input": "use_split_qkv_input",
    "hook_v_input": "use_split_qkv_input",
    "hook_attn_in": "use_attn_in",
    "hook_result": "use_attn_result",
    "hook_mlp_in": "use_hook_mlp_in",
}


@dataclass(frozen=True)
class Sweep:
    """The metric after each patch. It is NaN where a layer lacks the activation or the head."""

    values: Tensor
    axes: tuple[str, ...]  # "layer", and then "position", "head" or both.
    baseline: float  # The metric with no patch.
    activation: str

    def heat_map(
        self,
        path: str | os.PathLike[str] | None = None,
        tokens: list[str] | None = None,
        title: str | None = None,
    ) -> "Figure":
        """Draws the values, white at the baseline. `tokens` label the positions."""
        layers = len(self.values)
        grid, y_label, y_ticks = self.values.reshape(layers, -1), "layer", None
        if len(self.axes) == 3:
            heads = self.values.shape[2]
            grid, y_label = self.values.mT.reshape(layers * heads, -1), "layer and head"
            y_ticks = [f"L{layer}H{head}" for layer in range(layers) for head in range(heads)]
        labels = tokens if "position" in self.axes else None
        return plots.heat_map(
            grid,
            path,
            title=title or f"Patching {self.activation}",
            x_label=self.axes[1] if len(self.axes) > 1 else "",
            y_label=y_label,
            x_ticks=[f"{token} {place}" for place, token in enumerate(labels or [])] or None,
            y_ticks=y_ticks,
            value_label="metric",
            centre=self.baseline,
        )


def sweep(
    model: Model,
    corrupted: Input,
    clean: Any,
    metric: Metric,
    activation: str = "z",
    by: By = "head",
    *,
    logits: Literal["all", "last"] = "all",
    attention_mask: Tokens | None = None,
    progress: bool = True,
) -> Sweep:
    """Runs `corrupted` once for each part of `activation`, with that part taken from `clean`.

    `clean` is an input of the same shape, or its cache. `activation` is a short name: "resid_pre",
    "attn_out", "mlp_out", "z", "pattern", "q", "q_input" and so on; a pattern's position is its
    query's. `metric` turns `[batch, pos, d_vocab]` logits into a number, and must not keep them.
    With `logits="last"` they hold the last position only, which is quicker.

    Either input may be a `model.vision.prompt`. "vision.z" and its like then sweep the tower, where
    a position is a patch of every tile.

    A patch runs from its own layer, and from the first position that it changes. That shortcut is
    not taken while hooks are attached to the model, so that they see whole passes.
    """
    if by not in AXES or logits not in ("all", "last"):
        raise ValueError(f'expected by= one of {list(AXES)}, and logits= "all" or "last"')
    tokens, mask = model.prepare_input(corrupted, attention_mask)
    if logits == "last" and ends_in_padding(model, corrupted, mask):
        raise ValueError(
            'logits="last" would read padding; set model.tokenizer.padding_side = "left"'
        )
    layers, cfg, points = find_points(model, activation, bool(tiles_in(corrupted)))
    model.warn_once_if_half(
        "this model runs in {}, whose rounding can change the sign of a small effect"
    )

    runs = PatchedRuns(model, cfg, points, tokens, mask, logits == "last", tiles_in(corrupted))
    if not hasattr(clean, "keys"):
        clean = runs.record(*model.prepare_input(clean, attention_mask), tiles_in(clean))
    runs.take_clean(clean)

    shape, patches = list_patches(runs, AXES[by], activation)
    values = torch.full((layers, *shape), torch.nan)
    baseline = runs.measure_baseline(metric)
    with ProgressBar(total=len(patches), desc=activation, disable=not progress, leave=False) as bar:
        for patch, value in runs.measure(patches, metric, baseline):
            values[patch.place] = value
            bar.update()
    return Sweep(values, ("layer", *AXES[by]), baseline, activation)


def find_points(
    model: Model, activation: str, has_pictures: bool
) -> tuple[int, Config, dict[int, HookPoint]]:
    """The number of layers, settings with any flag that is needed, and each layer's point."""
    is_in_tower = activation.startswith(names.TOWER)
    if is_in_tower and not (has_pictures and model.vision.n_layers):
        raise ValueError(f"a sweep of {activation} needs pictures, and a tower with layers")
    layers = model.vision.n_layers if is_in_tower else model.cfg.n_layers
    sites = {layer: names.full_name(activation, layer) for layer in range(layers)}
    cfg = replace(model.cfg)
    vars(cfg).update({flag: True for end, flag in FLAGS.items() if sites[0].endswith(end)})
    sites = {layer: name for layer, name in sites.items() if name in model.hook_dict} or sites
    points = {layer: model.registry.find(name, cfg.hook_options()) for layer, name in sites.items()}
    if any(names.position_axis(name) is None for name in sites.values()):
        raise ValueError(f"cannot sweep {activation}: it has no axis of positions")
    return layers, cfg, points


def ends_in_padding(model: Model, input: Input, mask: Tensor | None) -> bool:
    """Whether the last position of some sequence is known to be padding."""
    if mask is not None:
        return not mask[:, -1].all()
    return len({model.to_tokens(text).shape[1] for text in texts_in(input) or []}) > 1


def list_patches(
    runs: PatchedRuns, axes: tuple[str, ...], activation: str
) -> tuple[list[int], list[Patch]]:
    """The sizes of the axes, and every patch."""
    sizes = dict.fromkeys(axes, 0)
    patches = []
    for layer, point in runs.points.items():
        shape = by_position(runs.clean[layer], point.name).shape
        if "head" in axes and len(shape) < 4:
            raise ValueError(f'{activation} has no heads; sweep it by "position" or "layer"')
        counts = {"position": shape[1], "head": shape[2]}
        sizes = {axis: max(size, counts[axis]) for axis, size in sizes.items()}
        positions = range(counts["position"]) if "position" in axes else [None]
        heads = range(counts["head"]) if "head" in axes else [None]
        patches += [Patch(layer, position, head) for position in positions for head in heads]
    return list(sizes.values()), patches

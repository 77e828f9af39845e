"""Attribution patching: a whole sweep, estimated from two passes and one gradient."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.backward import call_backward_hooks
from bitlens.activations.cache import recording_hooks
from bitlens.activations.hooks import Attachment, HookPoint
from bitlens.attribution.dataset import Batches, Logits, Metric, Pair, Study
from bitlens.model import Model
from bitlens.patching.patched_runs import by_position
from bitlens.patching.sweeps import AXES, By, Sweep, find_points


def attribute(
    model: Model,
    batches: Batches,
    metric: Metric,
    activation: str = "z",
    by: By = "head",
    *,
    logits: Logits = "all",
    ray_address: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Sweep:
    """What `sweep` would find, to first order, as a mean over a dataset.

    Each of `batches` is `(clean, corrupted)`, or `(clean, corrupted, labels)` for a
    `metric(logits, labels)`. Texts are padded on the left. `ray_address` and `workers` are as for
    `harvest`.
    """
    if by not in AXES:
        raise ValueError(f"expected by= one of {list(AXES)}, found {by!r}")
    study = Study(partial(estimate_effects, activation, AXES[by]), metric, logits)
    baseline, effects = study.average(model, batches, ray_address, workers, progress)
    return Sweep(baseline + effects, ("layer", *AXES[by]), float(baseline), activation)


def estimate_effects(
    activation: str, axes: tuple[str, ...], model: Model, pair: Pair
) -> tuple[Tensor, Tensor]:
    """The metric of the corrupted run, and (clean − corrupted) · gradient for each part."""
    layers, cfg, points = find_points(model, activation, bool(pair.corrupted.tiles))
    clean: dict[str, Tensor] = {}
    differences: dict[str, Tensor] = {}
    effects: dict[str, Tensor] = {}

    def note_difference(corrupted: Tensor, hook: HookPoint) -> None:
        own, corrupted = clean[hook.name], corrupted.detach()
        if own.shape != corrupted.shape:
            raise ValueError(
                f"the clean {hook.name} is {list(own.shape)}, "
                f"but the corrupted {list(corrupted.shape)}"
            )
        # Masked scores are −inf in both.
        differences[hook.name] = torch.where(own == corrupted, 0, own - corrupted)
        effects[hook.name] = sum_to_axes(torch.zeros(()).expand_as(own), hook.name, axes)

    def note_effect(gradient: Tensor, hook: HookPoint) -> None:
        effects[hook.name] += sum_to_axes(differences[hook.name] * gradient, hook.name, axes)

    with torch.no_grad():
        hooks = recording_hooks(list(points.values()), clean)
        model.run_pass(replace(pair.clean, output=_core.Output.nothing), hooks, cfg.hook_options())
    hooks = [Attachment(point, note_difference, edits=False) for point in points.values()]
    hooks += [
        Attachment(point, note_effect, edits=False, direction="bwd") for point in points.values()
    ]
    with torch.enable_grad():
        baseline = pair.measure(model.run_pass(pair.corrupted, hooks, cfg.hook_options()))
        call_backward_hooks(baseline)

    sizes = [max(own.shape[axis] for own in effects.values()) for axis in range(len(axes))]
    values = torch.full((layers, *sizes), torch.nan)
    for layer, point in points.items():
        own = effects[point.name]
        values[layer][tuple(slice(size) for size in own.shape)] = own
    return baseline.detach(), values


def sum_to_axes(products: Tensor, name: str, axes: tuple[str, ...]) -> Tensor:
    """Sums an activation over all but "position", "head" or both."""
    if "head" in axes and products.ndim < 4:
        raise ValueError(f'{name} has no heads; attribute it by "position" or "layer"')
    kept = [{"position": 1, "head": 2}[axis] for axis in axes]
    return by_position(products, name).sum([a for a in range(products.ndim) if a not in kept])

"""Heat maps over a picture."""

import numpy as np
import torch
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

# A tile's left, top, right and bottom in its picture, and its `[rows, columns]` values.
Grid = tuple[list[float], Tensor]


def draw_over(pixels: NDArray[np.uint8], grids: list[Grid], title: str, value_label: str) -> Figure:
    """The picture, and then its grey copy under the tiles' values and under the whole's."""
    whole = [grid for grid in grids if grid[0] == [0, 0, 1, 1]]
    parts = [grid for grid in grids if grid[0] != [0, 0, 1, 1]]
    views = {name: view for name, view in (("in tiles", parts), ("whole", whole)) if view}
    aspect = pixels.shape[0] / pixels.shape[1]
    size = (4.5 * (1 + len(views)), min(max(4 * aspect, 1.5), 12) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, 1 + len(views))
    panels[0].imshow(pixels, extent=(0, 1, 1, 0), aspect=aspect)
    for axes, (name, view) in zip(panels[1:], views.items(), strict=True):
        values = torch.cat([cells.flatten() for _, cells in view])
        finite = values[values.isfinite()].tolist() or [0.0]
        scale = Normalize(min(finite), max(finite))
        axes.imshow(pixels.mean(axis=2), extent=(0, 1, 1, 0), cmap="gray", vmin=0, vmax=255)
        for (left, top, right, bottom), cells in view:
            extent = (left, right, bottom, top)
            shown = axes.imshow(
                cells.numpy(), extent=extent, cmap="inferno", norm=scale, alpha=0.65
            )
        axes.set(xlim=(0, 1), ylim=(1, 0), aspect=aspect, title=name if len(views) > 1 else "")
        figure.colorbar(shown, ax=axes, label=value_label, shrink=0.8)
    for axes in panels:
        axes.set_axis_off()
    figure.suptitle(title, parse_math=False)
    return figure

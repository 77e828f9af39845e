"""Heat maps."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def heat_map(
    values: Tensor,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str = "",
    x_label: str = "head",
    y_label: str = "layer",
    x_ticks: Sequence[str] | None = None,
    y_ticks: Sequence[str] | None = None,
    value_label: str = "",
    centre: float = 0.0,
) -> "Figure":
    """Draws `[rows, columns]` values, blue above `centre` and red below, and saves to `path`.

    A notebook shows the figure that is returned. NaN is grey.
    """
    # matplotlib takes a second to import, which most programs need not pay.
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    if values.ndim != 2:
        raise ValueError(f"expected values of two axes, found {list(values.shape)}")
    rows, columns = values.shape
    distances = (values - centre).abs()
    reach = float(torch.where(distances.isfinite(), distances, 0).max()) or 1.0
    goes_below = bool((values < centre).any())
    size = (min(3 + 0.3 * columns, 24), min(2 + 0.25 * rows, 32))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(
        values.detach().numpy(),
        cmap=colormaps["RdBu" if goes_below else "Blues"].with_extremes(bad="0.8"),
        vmin=centre - reach if goes_below else centre,
        vmax=centre + reach,
        aspect="auto",
        interpolation="nearest",
    )
    for axis, count, labels in ((axes.xaxis, columns, x_ticks), (axes.yaxis, rows, y_ticks)):
        places = range(0, count, 1 + count // 128)
        texts = [labels[place] if labels else str(place) for place in places]
        axis.set_ticks(places, texts, parse_math=False)  # A token may hold a dollar sign.
    axes.tick_params(axis="x", labelrotation=90 if x_ticks else 0)
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    figure.colorbar(image, label=value_label)
    if path is not None:
        figure.savefig(path, dpi=110)
    return figure

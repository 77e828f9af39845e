"""Tokens with pictures among them, and where in its picture each token stands."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from bitlens import _core

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def cell_boxes(tile: _core.ImageTile) -> Tensor:
    """`[tokens, 4]` for a tile."""
    left, top, right, bottom = tile.area
    xs = torch.linspace(left, right, tile.columns + 1)
    ys = torch.linspace(top, bottom, tile.rows + 1)
    starts, ends = (torch.cartesian_prod(ys[p], xs[p]).flip(1) for p in (slice(-1), slice(1, None)))
    return torch.cat([starts, ends], dim=1)


@dataclass(frozen=True)
class ImagePrompt:
    """An input for any call that takes text. `model.vision.prompt` makes one."""

    tokens: Tensor  # [batch, pos]
    attention_mask: Tensor
    tiles: list[list[_core.ImageTile]]  # Of each sequence.
    images: list[list[_core.Image]]
    merge_side: int  # A token stands for a square of so many patches each way.

    @property
    def image_of(self) -> Tensor:
        """`[batch, pos]`: which of its sequence's pictures each token stands for, or -1."""
        found = torch.full_like(self.tokens, -1)
        for row, tiles in zip(found, self.tiles, strict=True):
            for tile in tiles:
                row[tile.first : tile.end] = tile.image
        return found

    @property
    def boxes(self) -> Tensor:
        """`[batch, pos, 4]`: each token's left, top, right and bottom, 0 to 1. Text has NaN."""
        found = torch.full((*self.tokens.shape, 4), torch.nan)
        for row, tiles in zip(found, self.tiles, strict=True):
            for tile in tiles:
                row[tile.first : tile.end] = cell_boxes(tile)
        return found

    def draw(
        self,
        values: Tensor,
        path: str | os.PathLike[str] | None = None,
        *,
        image: int = 0,
        sequence: int = 0,
        title: str = "",
        value_label: str = "",
    ) -> "Figure":
        """Draws values over a picture, beside the picture itself, and saves to `path`.

        `values` is `[pos]`, one for each token, or from the tower `[tiles, patches]` or
        `[tiles, tokens]`. If a picture is seen both in tiles and whole, each view gets a panel.
        """
        from bitlens.images.overlay import draw_over  # matplotlib is slow to import.

        own = [tile for tile in self.tiles[sequence] if tile.image == image]
        if not own:
            raise ValueError(f"sequence {sequence} has no picture {image}")
        grids = [
            (tile.area, self._grid_of(values.detach().float(), tile, sequence)) for tile in own
        ]
        figure = draw_over(self.images[sequence][image].pixels, grids, title, value_label)
        if path is not None:
            figure.savefig(path, dpi=110)
        return figure

    def _grid_of(self, values: Tensor, tile: _core.ImageTile, sequence: int) -> Tensor:
        if values.ndim == 1 and len(values) >= self.tokens.shape[1]:
            return values[tile.first : tile.end].reshape(tile.rows, tile.columns)
        places = [(row, own.first) for row, tiles in enumerate(self.tiles) for own in tiles]
        most = max(own.rows * own.columns for tiles in self.tiles for own in tiles)
        for side in (self.merge_side, 1):
            if values.shape == (len(places), most * side * side):
                rows, columns = tile.rows * side, tile.columns * side
                own_values = values[places.index((sequence, tile.first)), : rows * columns]
                return own_values.reshape(rows, columns)
        raise ValueError(
            f"expected values of [{self.tokens.shape[1]}] tokens, or of "
            f"[{len(places)}, {most * self.merge_side**2}] patches, found {list(values.shape)}"
        )


def tiles_in(input: object) -> list[list[_core.ImageTile]]:
    """Each sequence's tiles, or nothing for an input with no pictures."""
    return input.tiles if isinstance(input, ImagePrompt) else []

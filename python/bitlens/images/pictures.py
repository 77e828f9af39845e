"""From the forms in which people have pictures to the engine's."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray
from torch import Tensor

from bitlens import _core

# An array is uint8, of `[height, width]` or of `[height, width, 3 or 4]`.
Picture = str | os.PathLike[str] | PIL.Image.Image | NDArray[np.uint8] | Tensor
Pictures = Picture | Sequence[Picture] | Sequence[Sequence[Picture]]


def as_image(picture: Picture) -> _core.Image:
    """Upright, in RGB, and with any transparency over white."""
    if isinstance(picture, str | os.PathLike):
        return _core.Image.load(picture)
    if not isinstance(picture, PIL.Image.Image):
        array = np.asarray(picture)
        if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
            raise ValueError(
                "expected a path, a PIL image, or uint8 [height, width, 3], "
                f"found {array.dtype} {list(array.shape)}"
            )
        picture = PIL.Image.fromarray(array)
    upright = PIL.ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I;16"):  # Pillow would clip these at 255.
        upright = PIL.Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    white = PIL.Image.new("RGBA", upright.size, "white")
    flat = PIL.Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB")
    return _core.Image(np.ascontiguousarray(flat))


def by_sequence(pictures: Pictures, sequences: int) -> list[list[_core.Image]]:
    """The pictures of each sequence. A flat list is one sequence's, or has one for each."""
    items: Sequence[Any] = pictures if isinstance(pictures, list | tuple) else [pictures]
    rows = [list(item) if isinstance(item, list | tuple) else [item] for item in items]
    if sequences == 1:
        rows = [[picture for row in rows for picture in row]]
    if len(rows) != sequences:
        raise ValueError(f"expected the pictures of {sequences} sequences, found {len(rows)}")
    return [[as_image(picture) for picture in row] for row in rows]

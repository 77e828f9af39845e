"""Writes chosen activations of a corpus to safetensors shards, resumably."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import torch

from bitlens import _core
from bitlens.activations import names
from bitlens.activations.hooks import NamesFilter
from bitlens.cluster import compute_on_cluster
from bitlens.harvesting.folder import locked_folder
from bitlens.harvesting.ledger import Harvest, Ledger, recorded_prepend_bos
from bitlens.harvesting.settings import describe_format_1_settings, describe_settings
from bitlens.harvesting.shards import Recipe, Shard
from bitlens.loading.options import choose, dtype_name
from bitlens.model import Model, load
from bitlens.progress import ProgressBar


def harvest(
    model: Model | str | os.PathLike[str],
    texts: Iterable[str] | os.PathLike[str],
    activations: NamesFilter,
    folder: str | os.PathLike[str],
    *,
    dtype: str | torch.dtype = "f32",
    window: int | None = None,
    rows_per_shard: int = 16384,
    prepend_bos: bool | None = None,
    ray_address: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Harvest:
    """Writes a row of each of `activations` for every token of `texts` into shards in `folder`.

    `texts` is an iterable, or the Path of a file with a text on each line. A text longer than
    `window` tokens, by default 1,024 or the context, runs in pieces that each start afresh. Beside
    the activations, a shard has each row's `token`, `text` and `position`, which is -1 for a BOS.

    Calling it again goes on where it stopped, by default with the `prepend_bos` that it began with.
    With `ray_address`, `workers` actors on that cluster, by default one for each node, load the
    model by its name, and this process writes the files.
    """
    if isinstance(texts, str):
        raise TypeError("expected a list of texts or the Path of a file, found one string")
    if not isinstance(model, Model):
        model = load(model)
    if prepend_bos is None:
        prepend_bos = recorded_prepend_bos(Path(folder))
    recipe = Recipe(
        activations=tuple(
            dict.fromkeys(point.name for point in model.registry.select(activations))
        ),
        dtype=choose(_core.DType, dtype_name(dtype), "dtype").name,
        window=min(1024, model.cfg.n_ctx) if window is None else window,
        rows_per_shard=rows_per_shard,
        prepend_bos=model.cfg.default_prepend_bos if prepend_bos is None else prepend_bos,
    )
    check_recipe(recipe, model)
    corpus = lines_of(Path(texts)) if isinstance(texts, os.PathLike) else texts

    with (
        locked_folder(Path(folder)) as target,
        ProgressBar(unit=" rows", unit_scale=True, disable=not progress) as bar,
    ):
        settings, hooks = describe_settings(model, recipe), model.registry.active()
        ledger = Ledger(target, settings, partial(describe_format_1_settings, model, recipe))

        def missing() -> Iterator[Shard]:
            for shard in recipe.cut(model, corpus):
                if ledger.enter(shard):
                    bar.update(shard.rows)
                else:
                    yield shard

        if ray_address is None:
            computed = ((shard, recipe.compute(model, shard)) for shard in missing())
        else:
            computed = compute_on_cluster(model, recipe, missing(), ray_address, workers)
        try:
            for shard, content in computed:
                if describe_settings(model, recipe) != settings or model.registry.active() != hooks:
                    raise _core.Error(
                        f"the model's settings or hooks changed while it wrote {target}"
                    )
                ledger.store(shard, content)
                bar.update(shard.rows)
        finally:
            computed.close()
        return ledger.finish()


def check_recipe(recipe: Recipe, model: Model) -> None:
    """Raises for a recipe that cannot be followed."""
    if not recipe.activations:
        raise ValueError("no activation is selected")
    for name in recipe.activations:
        if names.position_axis(name) == 2 or ".experts." in name:
            raise ValueError(f"cannot harvest {name}: it has no row of one size for each token")
    if not 2 <= recipe.window <= model.cfg.n_ctx:
        raise ValueError(f"expected a window of 2 to {model.cfg.n_ctx}, found {recipe.window}")
    if recipe.rows_per_shard < 1:
        raise ValueError(f"expected 1 or more rows per shard, found {recipe.rows_per_shard}")


def lines_of(path: Path) -> Iterator[str]:
    """The lines of a text file, without their ends."""
    path.stat()  # A missing file raises Python's own error.
    yield from _core.TextLines(path)

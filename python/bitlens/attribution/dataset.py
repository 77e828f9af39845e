"""Batches of clean and corrupted inputs, and means over them, here or on a cluster."""

from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from bitlens import _core
from bitlens.cluster import compute_on_cluster
from bitlens.gradients.model_passes import Pass
from bitlens.images.prompt import tiles_in
from bitlens.model import Model
from bitlens.progress import ProgressBar
from bitlens.text.model_text import texts_in

# Each is `(clean, corrupted)` or `(clean, corrupted, labels)`.
Batches = Iterable[Sequence[Any]]
# From logits, and from the labels if a batch has them, to a mean or to each sequence's number.
Metric = Callable[..., Tensor]
Logits = Literal["all", "last"]


@dataclass(frozen=True)
class Pair:
    """One batch, ready to run."""

    clean: Pass
    corrupted: Pass
    measure: Callable[[Tensor], Tensor]  # The metric's mean over the batch.


@dataclass(frozen=True)
class Study:
    """Work on each batch of a dataset, whose results are means over its sequences."""

    work: Callable[[Model, Pair], tuple[Tensor, ...]]
    metric: Metric
    logits: Logits

    def compute(
        self, model: Model, part: tuple[int, Sequence[Any]]
    ) -> tuple[int, tuple[Tensor, ...]]:
        """The size of a numbered batch, and its results."""
        batch = part[1]
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise TypeError(
                "expected each batch to be (clean, corrupted) or (clean, corrupted, labels)"
            )
        clean, corrupted = (self._prepare(model, input) for input in batch[:2])
        masks = [
            torch.ones_like(p.tokens) if p.mask is None else p.mask
            for p in (clean, corrupted)
            if p.tokens is not None
        ]
        if not torch.equal(masks[0], masks[1]):
            lengths = [mask.sum(dim=1).tolist() for mask in masks]
            raise ValueError(
                f"batch {part[0]} has clean inputs of {lengths[0]} tokens, but corrupted ones of "
                f"{lengths[1]}; each pair must have one length"
            )

        def measure(logits: Tensor) -> Tensor:
            mean = self.metric(logits, *batch[2:]).mean()
            if not mean.isfinite():
                raise ValueError(f"the metric of batch {part[0]} is {mean.item()}")
            return mean

        with torch.inference_mode(False):
            return len(masks[0]), self.work(model, Pair(clean, corrupted, measure))

    def average(
        self,
        model: Model,
        batches: Batches,
        address: str | None,
        workers: int | None,
        progress: bool,
    ) -> list[Tensor]:
        """The means over all sequences. Batches are summed in their order, wherever they ran."""
        if self.logits not in ("all", "last"):
            raise ValueError(f'expected logits= "all" or "last", found {self.logits!r}')
        if address is None:
            results = ((part, self.compute(model, part)) for part in enumerate(batches))
        else:
            results = compute_on_cluster(model, self, enumerate(batches), address, workers)
        count = len(batches) if isinstance(batches, Sized) else None
        early: dict[int, tuple[int, tuple[Tensor, ...]]] = {}
        done, sequences, sums = 0, 0, list[Tensor]()
        with ProgressBar(total=count, unit="batch", disable=not progress, leave=False) as bar:
            try:
                for (index, _), result in results:
                    early[index] = result
                    bar.update()
                    while done in early:
                        size, means = early.pop(done)
                        sums = add_weighted(sums, means, size)
                        done, sequences = done + 1, sequences + size
            finally:
                results.close()
        if not sums:
            raise ValueError("there are no batches")
        return [(total / sequences).float() for total in sums]

    def _prepare(self, model: Model, input: Any) -> Pass:
        tokens, mask = model.prepare_input(input, padding_side="left" if texts_in(input) else None)
        real = mask
        if real is None and model.tokenizer.has_vocabulary:
            real = model.tokenizer.right_padding_mask(tokens)
        if self.logits == "last" and real is not None and not real[:, -1].all():
            raise ValueError('logits="last" would read padding; pass texts, or pad on the left')
        output = _core.Output.last_logits if self.logits == "last" else _core.Output.logits
        return Pass(tokens, mask, output, tiles=tiles_in(input))


def add_weighted(sums: list[Tensor], means: Sequence[Tensor], size: int) -> list[Tensor]:
    """The sums with one more batch."""
    if any(total.shape != mean.shape for total, mean in zip(sums, means, strict=False)):
        raise ValueError("results by position need batches of one length")
    weighted = [size * mean.double() for mean in means]
    return [a + b for a, b in zip(sums, weighted, strict=True)] if sums else weighted

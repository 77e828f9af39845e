"""Continuing a batch of sequences, with hooks running at every step."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import Batch
from bitlens.progress import ProgressBar

# From new tokens and their mask to the last position's `[batch, d_vocab]` logits.
Step = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Sampling:
    """TransformerLens's settings. Draws use torch's generator; temperature 0 is greedy."""

    temperature: float
    top_k: int | None
    top_p: float | None
    freq_penalty: float

    def __post_init__(self) -> None:
        if not self.temperature >= 0:
            raise ValueError(f"expected a temperature of 0 or more, found {self.temperature}")
        if self.top_k is not None and self.top_k < 1:
            raise ValueError(f"expected a top_k of 1 or more, found {self.top_k}")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise ValueError(f"expected a top_p above 0 and up to 1, found {self.top_p}")

    def draw(self, logits: Tensor, history: Tensor, mask: Tensor) -> Tensor:
        """One token for each row of `[batch, d_vocab]` logits."""
        if self.temperature == 0:
            return logits.argmax(dim=-1)
        counts = torch.zeros_like(logits).scatter_add_(1, history, mask.float())
        scores = logits / self.temperature - self.freq_penalty * counts
        if self.top_k is not None:
            lowest = scores.topk(min(self.top_k, scores.shape[-1])).values[:, -1:]
            scores = scores.masked_fill(scores < lowest, -torch.inf)
        if self.top_p is not None:
            ranked, order = scores.softmax(dim=-1).sort(descending=True)
            is_past = ranked.cumsum(dim=-1) - ranked >= self.top_p
            scores = scores.masked_fill(is_past.scatter(1, order, is_past), -torch.inf)
        return torch.multinomial(scores.softmax(dim=-1), 1)[:, 0]


@dataclass(frozen=True)
class Generation:
    """How far to go, and how."""

    sampling: Sampling
    max_new_tokens: int
    context: int
    stop_tokens: list[int]  # The first fills the rest of a finished sequence.
    suppressed_tokens: list[int]
    uses_cache: bool
    shows_progress: bool

    def step_of(self, batch: Batch, tiles: Sequence[Sequence[_core.ImageTile]] = ()) -> Step:
        """Steps that run in `batch`, with its hooks."""
        run = partial(batch.run, output=_core.Output.last_logits, keep=self.uses_cache, tiles=tiles)
        return lambda tokens, mask: run(tokens, mask)[:, -1]

    def extend(self, step_with: Step, tokens: Tensor, mask: Tensor) -> Tensor:
        """`tokens` and their continuation."""
        # A row goes on from its last position, so its padding is moved to the front.
        mask, order = (mask != 0).long().sort(dim=1, stable=True)
        prompt, tokens = tokens.long(), tokens.long().gather(1, order)
        is_finished = torch.zeros(len(tokens), dtype=torch.bool)
        stop_tokens = torch.tensor(self.stop_tokens, dtype=torch.long)
        suppressed = torch.tensor(self.suppressed_tokens, dtype=torch.long)
        fed = 0
        for step in ProgressBar(
            range(self.max_new_tokens), disable=None if self.shows_progress else True
        ):
            if step > 0 and tokens.shape[1] > self.context:
                warnings.warn(f"the context of {self.context} tokens is full", stacklevel=3)
                break
            logits = step_with(tokens[:, fed:], mask[:, fed:])
            fed = tokens.shape[1] if self.uses_cache else 0
            scores = logits.index_fill(1, suppressed[suppressed < logits.shape[1]], -torch.inf)
            drawn = self.sampling.draw(scores, tokens, mask)
            if self.stop_tokens:
                drawn[is_finished] = self.stop_tokens[0]
                is_finished |= torch.isin(drawn, stop_tokens)
            tokens = torch.cat([tokens, drawn[:, None]], dim=1)
            mask = torch.cat([mask, torch.ones_like(mask[:, :1])], dim=1)
            if is_finished.all():
                break
        return torch.cat([prompt, tokens[:, prompt.shape[1] :]], dim=1)

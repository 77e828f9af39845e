"""The work of a harvest: cutting a corpus into shards, and computing one."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations import names
from bitlens.activations.cache import recording_hooks
from bitlens.loading.options import TORCH_DTYPES
from bitlens.model import Model


class Window(NamedTuple):
    """A piece of a text, which runs as one sequence."""

    text: int  # The text's number in the corpus.
    offset: int  # Of the piece, in the text's tokens. A BOS stands at -1, wherever the piece is.
    has_bos: bool
    tokens: list[int]


@dataclass(frozen=True)
class Shard:
    """The windows whose rows make one file."""

    number: int
    windows: list[Window]

    @property
    def file(self) -> str:
        """The name of its file."""
        return f"shard-{self.number:06}.safetensors"

    @property
    def rows(self) -> int:
        """One for each token."""
        return sum(len(window.tokens) for window in self.windows)

    @property
    def digest(self) -> str:
        """Tells whether a file was made from these very tokens."""
        return hashlib.sha256(json.dumps(self.windows).encode()).hexdigest()


@dataclass(frozen=True)
class Recipe:
    """What is taken from each token, and how a corpus is cut."""

    activations: tuple[str, ...]
    dtype: str
    window: int
    rows_per_shard: int
    prepend_bos: bool

    def cut(self, model: Model, texts: Iterable[str]) -> Iterator[Shard]:
        """The same corpus always gives the same shards. A long text takes several windows."""
        opening = model.tokenizer.encode_text("", self.prepend_bos)
        room = self.window - len(opening)
        number, rows, windows = 0, 0, list[Window]()
        for index, text in enumerate(texts):
            tokens = model.tokenizer.encode_text(text, prepend_bos=False)
            for offset in range(0, len(tokens), room):
                piece = opening + tokens[offset : offset + room]
                if windows and rows + len(piece) > self.rows_per_shard:
                    yield Shard(number, windows)
                    number, rows, windows = number + 1, 0, []
                windows.append(Window(index, offset, bool(opening), piece))
                rows += len(piece)
        if windows:
            yield Shard(number, windows)

    def compute(self, model: Model, shard: Shard) -> bytes:
        """The content of a shard's file."""
        parts: dict[str, list[Tensor]] = {name: [] for name in self.activations}
        # Windows of like length share a step. Padding changes no bit of a real token's rows.
        order = sorted(range(len(shard.windows)), key=lambda at: -len(shard.windows[at].tokens))
        rows: dict[int, dict[str, Tensor]] = {}
        while order:
            count = max(1, model.engine.info.batch_size // len(shard.windows[order[0]].tokens))
            group, order = order[:count], order[count:]
            found = self._run(model, [shard.windows[at].tokens for at in group])
            rows.update(zip(group, found, strict=True))
        for at in sorted(rows):
            for name, values in rows.pop(at).items():
                parts[name].append(values)
        tensors = {name: torch.cat(parts.pop(name)) for name in self.activations}
        return safetensors.torch.save(tensors | origins(shard), {"digest": shard.digest})

    def _run(self, model: Model, windows: list[list[int]]) -> list[dict[str, Tensor]]:
        """Each window's `[tokens, ...]` activations. Layers past the last of them do not run."""
        record: dict[str, Tensor] = {}
        points = [model.registry.find(name) for name in self.activations]
        layers = [names.layer_of(name) for name in self.activations]
        stop_layer: int | None = max(
            (layer + 1 for layer in layers if layer is not None), default=0
        )
        if any(name.startswith(("ln_final", "unembed")) for name in self.activations):
            stop_layer = None
        needs_head = "unembed.hook_out" in self.activations
        output = _core.Output.logits if needs_head else _core.Output.nothing
        tokens, mask = model.tokenizer.pad(windows, "right")
        model.new_batch(recording_hooks(points, record)).run(
            tokens, mask, output, stop_layer=stop_layer
        )

        def own_rows(name: str, index: int) -> Tensor:
            values = record[name]
            if names.position_axis(name) is None:
                values = values.unflatten(0, (*tokens.shape, -1)).squeeze(2)
            return self._stored(name, values[index, : len(windows[index])])

        return [{name: own_rows(name, index) for name in record} for index in range(len(windows))]

    def _stored(self, name: str, values: Tensor) -> Tensor:
        if not values.is_floating_point():
            return values
        stored = values.to(TORCH_DTYPES[self.dtype])
        if not stored.isfinite().all():
            raise _core.Error(
                f"{name} is not finite in {self.dtype}; it reaches {values.abs().max()}"
            )
        return stored


def origins(shard: Shard) -> dict[str, Tensor]:
    """Where each row comes from."""
    columns: dict[str, list[int]] = {"token": [], "text": [], "position": []}
    for text, offset, has_bos, tokens in shard.windows:
        columns["token"] += tokens
        columns["text"] += [text] * len(tokens)
        columns["position"] += [-1] * has_bos + list(range(offset, offset + len(tokens) - has_bos))
    return {name: torch.tensor(column) for name, column in columns.items()}

"""Generation that runs guessed tokens ahead, and gives the logits that plain decoding would."""

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import as_token_ids
from bitlens.loading.options import Source, resolve

NAMED_SOURCES = ("auto", "none", "lookup")


class Speculation:
    """The source of guesses that a model was loaded with."""

    def __init__(self, engine: _core.Model, source: Source) -> None:
        self._engine = engine
        self._source = source
        is_named = source.draft in NAMED_SOURCES
        self._draft = None if is_named else engine.load_draft(resolve(source.draft))
        if source.draft != "none":
            self.start()  # A draft that does not fit is an error now.

    def start(self, adapter: _core.Adapter | None = None) -> "GuessingSequence":
        """A new sequence with no tokens."""
        uses_head = self._source.draft == "auto"
        return GuessingSequence(
            _core.SpeculatingSession(
                self._engine, uses_head, self._draft, self._source.draft_length, adapter
            )
        )


class GuessingSequence:
    """One unpadded sequence with no hooks."""

    def __init__(self, session: _core.SpeculatingSession) -> None:
        self._session = session

    def __call__(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Appends `[1, pos]` tokens, and returns the last one's `[1, d_vocab]` logits."""
        return torch.from_numpy(self._session.feed(as_token_ids(tokens[0]).tolist()))[None]

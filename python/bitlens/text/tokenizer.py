"""The engine's tokenizer, with its special tokens and padding."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from bitlens import _core


class TextFiles(Protocol):
    """A model, or only its vocabulary."""

    def tokenizer(self) -> _core.Tokenizer:
        """Raises if there is none."""

    def chat_template(self) -> _core.ChatTemplate | None:
        """None if there is none."""


class Tokenizer:
    """The vocabulary that the model was loaded with. EOS pads, and is BOS if none is."""

    def __init__(self, engine: TextFiles) -> None:
        self._engine = engine
        self._found: _core.Tokenizer | None = None
        self._pad_token_id: int | None = None
        self.padding_side = "right"

    @property
    def _native(self) -> _core.Tokenizer:
        """Raises if the model has no vocabulary."""
        if self._found is None:
            self._found = self._engine.tokenizer()
        return self._found

    @property
    def has_vocabulary(self) -> bool:
        """Tokens can be run without one."""
        try:
            return len(self) > 0
        except _core.Error:
            return False

    def __len__(self) -> int:
        return self._native.size

    @property
    def bos_token_id(self) -> int | None:
        """The token that `prepend_bos` puts first."""
        return self._native.eos if self._native.bos is None else self._native.bos

    @property
    def eos_token_id(self) -> int | None:
        """The token that ends a text."""
        return self._native.eos

    @property
    def pad_token_id(self) -> int:
        """The token that fills a batch."""
        return (self._native.eos or 0) if self._pad_token_id is None else self._pad_token_id

    @pad_token_id.setter
    def pad_token_id(self, token: int) -> None:
        if token not in range(len(self)):
            raise ValueError(f"expected a token of the vocabulary to pad with, found {token}")
        self._pad_token_id = token

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return len(self)

    @property
    def bos_token(self) -> str | None:
        """The spelling of `bos_token_id`."""
        return None if self.bos_token_id is None else self.decode(self.bos_token_id)

    @property
    def eos_token(self) -> str | None:
        """The spelling of `eos_token_id`."""
        return None if self.eos_token_id is None else self.decode(self.eos_token_id)

    @property
    def pad_token(self) -> str:
        """The spelling of `pad_token_id`."""
        return self.decode(self.pad_token_id)

    @pad_token.setter
    def pad_token(self, spelling: str) -> None:
        if len(tokens := self.encode(spelling, add_special_tokens=False)) != 1:
            raise ValueError(
                f"expected one token of the vocabulary to pad with, found {spelling!r}"
            )
        self.pad_token_id = tokens[0]

    @property
    def stop_token_ids(self) -> list[int]:
        """Every token that ends a reply."""
        return self._native.stop_tokens

    @property
    def suppressed_token_ids(self) -> list[int]:
        """The model's `suppress_tokens`, which `generate` never draws."""
        return self._native.suppressed_tokens

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The tokens of a text, with the BOS and EOS that the vocabulary asks for."""
        if not isinstance(text, str):
            raise TypeError(f"expected a text, found {type(text).__name__}")
        return self._native.encode(text, add_special_tokens)

    def decode(self, tokens: Any, skip_special_tokens: bool = False) -> str:
        """The text of a token or of a sequence of them."""
        ids = torch.as_tensor(tokens, dtype=torch.long).reshape(-1).tolist()
        return self._native.decode(ids, not skip_special_tokens)

    def batch_decode(self, rows: Iterable[Any], skip_special_tokens: bool = False) -> list[str]:
        """`decode` for each row."""
        return [self.decode(row, skip_special_tokens) for row in rows]

    def encode_text(self, text: str, prepend_bos: bool) -> list[int]:
        """The tokens of a text, with BOS as the caller and not the vocabulary decides."""
        opening = [self.bos_token_id] if prepend_bos and self.bos_token_id is not None else []
        return opening + self.encode(text, add_special_tokens=False)

    def pad(self, rows: Sequence[Sequence[int]], side: str | None = None) -> tuple[Tensor, Tensor]:
        """Tokens and their attention mask, both `[rows, longest]`."""
        side = side or self.padding_side
        if side not in ("left", "right"):
            raise ValueError(f'expected a padding side of "left" or "right", found {side!r}')
        longest = max(map(len, rows), default=0)
        tokens = torch.full((len(rows), longest), self.pad_token_id)
        mask = torch.zeros_like(tokens)
        for index, row in enumerate(rows):
            start = longest - len(row) if side == "left" else 0
            tokens[index, start : start + len(row)] = torch.tensor(row, dtype=torch.long)
            mask[index, start : start + len(row)] = 1
        return tokens, mask

    def left_padding_mask(self, tokens: Tensor, has_bos: bool) -> Tensor:
        """The mask of tokens that were padded on the left. The last of the pads may be a BOS."""
        is_real = (tokens != self.pad_token_id).cumsum(dim=1) > 0
        if has_bos and self.bos_token_id == self.pad_token_id:
            is_real = torch.cat([is_real[:, 1:], torch.ones_like(is_real[:, :1])], dim=1)
        return is_real.long()

    def right_padding_mask(self, tokens: Tensor) -> Tensor:
        """The mask of tokens that were padded on the right. The longest row has no padding."""
        is_real = (tokens != self.pad_token_id).flip(1).cumsum(dim=1).flip(1) > 0
        is_real[:, 0] = True
        is_real[is_real.sum(dim=1) == is_real.sum(dim=1).max()] = True
        return is_real.long()

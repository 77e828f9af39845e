"""Going between text and tokens, by TransformerLens's methods."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitlens import _core
from bitlens.images.prompt import ImagePrompt
from bitlens.loading.config import Config
from bitlens.text.transformers_tokenizer import TransformersTokenizer

Text = str | Sequence[str]
Tokens = Tensor | NDArray[np.integer[Any]] | Sequence[int] | Sequence[Sequence[int]]
Input = Text | Tokens | ImagePrompt
Side = Literal["left", "right"]


def texts_in(input: object) -> list[str] | None:
    """The texts of an input, or None if it is tokens."""
    if isinstance(input, str):
        return [input]
    if isinstance(input, list | tuple) and any(isinstance(item, str) for item in input):
        return list(input)
    return None


def as_batch(values: Any, what: str) -> Tensor:
    """`[batch, pos]`, from that or from `[pos]`."""
    batch = torch.as_tensor(values)
    if batch.ndim not in (1, 2) or batch.numel() == 0:
        raise ValueError(f"expected {what} of the shape [batch, pos], found {list(batch.shape)}")
    return batch.reshape(-1, batch.shape[-1])


class ModelText:
    """Where `prepend_bos` or `padding_side` is None, `cfg` or the tokenizer decides."""

    def __init__(self, engine: _core.Model, cfg: Config, name: str | None = None) -> None:
        self.cfg = cfg
        self.tokenizer = TransformersTokenizer(engine, name or cfg.model_name)

    def to_tokens(
        self,
        input: Text,
        prepend_bos: bool | None = None,
        padding_side: Side | None = None,
        move_to_device: bool = True,
        truncate: bool = True,
    ) -> Tensor:
        """`[batch, pos]` tokens, padded, and cut to the context if `truncate` is set."""
        texts = [input] if isinstance(input, str) else input
        rows = self._encode(texts, prepend_bos)
        if truncate:
            rows = [row[: self.cfg.n_ctx] for row in rows]
        return self.tokenizer.pad(rows, padding_side)[0]

    def to_string(self, tokens: Tokens | int) -> Any:
        """The text of a token or a sequence, or a list of texts for a batch."""
        tensor = torch.as_tensor(tokens)
        if tensor.ndim > 2:
            raise ValueError(f"expected tokens of up to two axes, found {list(tensor.shape)}")
        return (
            self.tokenizer.batch_decode(tensor)
            if tensor.ndim == 2
            else self.tokenizer.decode(tensor)
        )

    def to_str_tokens(
        self,
        input: Text | Tokens,
        prepend_bos: bool | None = None,
        padding_side: Side | None = None,
    ) -> Any:
        """Each token's own text. A list of inputs gives a list of lists."""
        if isinstance(input, list) and not all(isinstance(item, int) for item in input):
            return [self.to_str_tokens(item, prepend_bos) for item in input]
        tokens = (
            self.to_tokens(input, prepend_bos) if isinstance(input, str) else torch.as_tensor(input)
        )
        if tokens.squeeze().ndim > 1:
            raise ValueError(f"expected one sequence of tokens, found {list(tokens.shape)}")
        return self.tokenizer.batch_decode(tokens.reshape(-1))

    def to_single_token(self, string: str) -> int:
        """The token of a text that is exactly one."""
        tokens = self.tokenizer.encode_text(string, prepend_bos=False)
        if len(tokens) != 1:
            raise ValueError(f"{string!r} is not a single token, but {len(tokens)}")
        return tokens[0]

    def to_single_str_token(self, int_token: int) -> str:
        """The text of one token."""
        return self.tokenizer.decode(int_token)

    def get_token_position(
        self,
        single_token: str | int | Tensor,
        input: str | Tokens,
        mode: Literal["first", "last"] = "first",
        prepend_bos: bool | None = None,
    ) -> int:
        """Where a token first or last stands in one sequence."""
        tokens = self.to_tokens(input, prepend_bos) if isinstance(input, str) else input
        (row,) = as_batch(tokens, "tokens")
        token = (
            self.to_single_token(single_token) if isinstance(single_token, str) else single_token
        )
        places = (row == token).nonzero().flatten()
        if len(places) == 0:
            raise ValueError(f"the token {single_token!r} is not in the input")
        return int(places[{"first": 0, "last": -1}[mode]])

    def prepare_input(
        self,
        input: Input,
        attention_mask: Tokens | None = None,
        prepend_bos: bool | None = None,
        padding_side: Side | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Tokens and their mask. As in TransformerLens, only left padding is masked unasked."""
        pads_left = (padding_side or self.tokenizer.padding_side) == "left"
        if isinstance(input, ImagePrompt):
            tokens, mask, pads_left = input.tokens, input.attention_mask, True
        elif (texts := texts_in(input)) is not None:
            rows = self._encode(texts, prepend_bos)
            if (longest := max(map(len, rows))) > self.cfg.n_ctx:
                message = f"a text of {longest} tokens is cut to the context of {self.cfg.n_ctx}"
                warnings.warn(message, stacklevel=3)
            tokens, mask = self.tokenizer.pad([row[: self.cfg.n_ctx] for row in rows], padding_side)
        else:
            tokens = mask = as_batch(input, "tokens")
            if pads_left and attention_mask is None:
                mask = self.tokenizer.left_padding_mask(tokens, self._wants_bos(prepend_bos))
        if attention_mask is not None:
            return tokens, as_batch(attention_mask, "an attention mask")
        return tokens, mask if pads_left else None

    def _wants_bos(self, prepend_bos: bool | None) -> bool:
        return self.cfg.default_prepend_bos if prepend_bos is None else prepend_bos

    def _encode(self, texts: Sequence[str], prepend_bos: bool | None) -> list[list[int]]:
        return [self.tokenizer.encode_text(text, self._wants_bos(prepend_bos)) for text in texts]

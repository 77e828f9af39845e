"""`model.vision`: from pictures to a prompt, and the names of the tower's activations."""

import json
from collections.abc import Callable

import torch

from bitlens import _core
from bitlens.images.pictures import Pictures, by_sequence
from bitlens.images.prompt import ImagePrompt
from bitlens.loading.config import Config
from bitlens.text.tokenizer import Tokenizer
from bitlens.text.transformers_tokenizer import Messages


class Vision:
    """A model's way from pictures to a prompt. Making one raises if the model cannot see."""

    def __init__(self, engine: _core.Model, cfg: Config, tokenizer: Tokenizer) -> None:
        self._engine, self._cfg, self._tokenizer = engine, cfg, tokenizer
        self._native = _core.Vision(engine)
        shape = self._native.shape
        self.n_layers, self.n_heads, self.d_model = shape.layers, shape.heads, shape.width

    def marker(self, index: int = 0) -> str:
        """What stands for the picture with this index in a text, such as "<image>"."""
        return self._native.marker(index)

    def chat(self, question: str, images: int = 1) -> str:
        """The model's chat template around a user's pictures and question, up to the reply."""
        parts = [{"type": "image"}] * images + [{"type": "text", "text": question}]
        return self.render([{"role": "user", "content": parts}])

    def render(self, messages: Messages) -> str:
        """The chat template around messages whose parts may be pictures, up to the reply."""
        variables = {"messages": list(messages), "add_generation_prompt": True}
        return self._native.render(self._engine, json.dumps(variables))

    def prompt(
        self, text: str | list[str], images: Pictures, prepend_bos: bool | None = None
    ) -> ImagePrompt:
        """Texts that hold a marker for each picture, as tokens that are padded on the left.

        Unless `prepend_bos` says, a text has a BOS if the model's own processor gives it one.
        """
        texts = [text] if isinstance(text, str) else text
        pictures = by_sequence(images, len(texts))
        prepared = [[self._native.prepare(image) for image in row] for row in pictures]
        expanded = [self._native.expand(*pair) for pair in zip(texts, prepared, strict=True)]
        rows = [
            self._tokenizer.encode(text)
            if prepend_bos is None
            else self._tokenizer.encode_text(text, prepend_bos)
            for text in expanded
        ]
        return self._placed(*self._tokenizer.pad(rows, "left"), pictures, prepared)

    def prompt_of_tokens(
        self, tokens: torch.Tensor, mask: torch.Tensor | None, images: Pictures
    ) -> ImagePrompt:
        """`[batch, pos]` tokens that already hold the placeholders of these pictures."""
        pictures = by_sequence(images, len(tokens))
        prepared = [[self._native.prepare(image) for image in row] for row in pictures]
        mask = torch.ones_like(tokens) if mask is None else mask
        return self._placed(tokens, mask, pictures, prepared)

    def hook_names(self, wanted: Callable[[str], bool] | None = None) -> list[str]:
        """The tower's activations that the flags allow, or those of them that a predicate picks."""
        return list(filter(wanted, self._native.hook_names(self._cfg.hook_options())))

    def _placed(
        self,
        tokens: torch.Tensor,
        mask: torch.Tensor,
        pictures: list[list[_core.Image]],
        prepared: list[list[_core.PreparedImage]],
    ) -> ImagePrompt:
        tiles = [self._native.place(*pair) for pair in zip(tokens.tolist(), prepared, strict=True)]
        return ImagePrompt(tokens, mask, tiles, pictures, self._native.merge_side)

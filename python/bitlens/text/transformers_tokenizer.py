"""`model.tokenizer`, with the parts of a Hugging Face tokenizer that notebooks use."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
import xxhash

from bitlens import _core
from bitlens.lens.lazy import lazy_property
from bitlens.loading.options import resolve
from bitlens.text.tokenizer import TextFiles, Tokenizer

Messages = Sequence[Mapping[str, Any]]

# transformers pads on the left for these kinds of tokenizer, unless their config says otherwise.
LEFT_PADDING_CLASSES = ("Llama", "CodeLlama", "Gemma", "Cohere")


def is_chat(input: object) -> bool:
    """Whether an input is a list of messages."""
    return isinstance(input, list | tuple) and bool(input) and isinstance(input[0], Mapping)


def default_padding_side(checkpoint: Path, family: str) -> str:
    """The side on which transformers' tokenizer pads, and so TransformerLens."""
    try:
        config = json.loads((checkpoint / "tokenizer_config.json").read_bytes())
    except (OSError, ValueError):  # GGUF records neither a side nor a class.
        return "left" if family.startswith(("gemma", "cohere")) else "right"
    usual = (
        "left" if str(config.get("tokenizer_class")).startswith(LEFT_PADDING_CLASSES) else "right"
    )
    return str(config.get("padding_side") or usual)


class Encoding(dict[str, Any]):
    """`input_ids` and `attention_mask`, as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def to(self, device: str | torch.device) -> Self:
        """Moves the tensors."""
        self.update({name: values.to(device) for name, values in self.items()})
        return self


class SavedFiles:
    """A checkpoint's vocabulary and template, without its weights."""

    def __init__(self, name: str) -> None:
        self._path = resolve(name)

    def tokenizer(self) -> _core.Tokenizer:
        """See `TextFiles`."""
        return _core.Tokenizer.load(self._path)

    def chat_template(self) -> _core.ChatTemplate | None:
        """See `TextFiles`."""
        return _core.ChatTemplate.load(self._path)


def _load_again(name: str, digest: str, padding_side: str, pad: int) -> "TransformersTokenizer":
    tokenizer = TransformersTokenizer(SavedFiles(name), name)
    if tokenizer._digest != digest:
        raise _core.Error(f"{name} no longer has the vocabulary that was pickled")
    tokenizer.padding_side, tokenizer.pad_token_id = padding_side, pad
    return tokenizer


class TransformersTokenizer(Tokenizer):
    """A pickle holds `name_or_path`, and reads the vocabulary from there again."""

    def __init__(self, engine: TextFiles, name_or_path: str) -> None:
        super().__init__(engine)
        self.name_or_path = name_or_path

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_again, (self.name_or_path, self._digest, self.padding_side, self.pad_token_id)

    def __call__(
        self,
        text: str | Sequence[str],
        add_special_tokens: bool = True,
        padding: bool | str = False,
        truncation: bool | None = None,
        max_length: int | None = None,
        return_tensors: str | None = None,
        padding_side: str | None = None,
        return_attention_mask: bool = True,
    ) -> Encoding:
        """The tokens of a text or of a list of them. `return_tensors` may be "pt" or "np"."""
        if padding not in (False, True, "do_not_pad", "longest", "max_length"):
            raise ValueError(
                f'expected a padding of True, "longest" or "max_length", found {padding!r}'
            )
        if return_tensors not in (None, "pt", "np"):
            raise ValueError(f'expected return_tensors of "pt" or "np", found {return_tensors!r}')
        if truncation is None:
            truncation = max_length is not None and not padding
        if (truncation or padding == "max_length") and max_length is None:
            raise ValueError(
                'truncation and padding="max_length" need max_length=, such as cfg.n_ctx'
            )
        texts = [text] if isinstance(text, str) else text
        rows = [
            self.encode(own, add_special_tokens)[: max_length if truncation else None]
            for own in texts
        ]
        masks = [[1] * len(row) for row in rows]
        if padding not in (False, "do_not_pad"):
            least = [self.pad_token_id] * (max_length or 0) if padding == "max_length" else []
            rows, masks = (part[:-1].tolist() for part in self.pad([*rows, least], padding_side))
        found: dict[str, Any] = {"input_ids": rows}
        if return_attention_mask:
            found["attention_mask"] = masks
        if return_tensors is None:
            return Encoding(
                {key: own[0] if isinstance(text, str) else own for key, own in found.items()}
            )
        if len(set(map(len, rows))) > 1:
            raise ValueError("texts of different lengths make no tensor; pass padding=True")
        tensors = {key: torch.tensor(own, dtype=torch.long) for key, own in found.items()}
        return Encoding(
            {k: own.numpy() if return_tensors == "np" else own for k, own in tensors.items()}
        )

    def apply_chat_template(
        self,
        conversation: Messages | Sequence[Messages],
        *,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        chat_template: str | None = None,
        tokenize: bool = True,
        return_dict: bool = True,
        padding: bool | str = False,
        truncation: bool | None = None,
        max_length: int | None = None,
        return_tensors: str | None = None,
        **variables: Any,
    ) -> Any:
        """A chat, or each of a list of them, as text or tokens. `variables` go to the template."""
        template = self._engine.chat_template()
        if chat_template is not None:
            template = _core.ChatTemplate(chat_template, self.bos_token or "", self.eos_token or "")
        if template is None:
            raise _core.Error(f"{self.name_or_path} has no chat template; pass chat_template=")

        def render(messages: Any) -> str:
            given = {"messages": list(messages), "add_generation_prompt": add_generation_prompt}
            text = template.render_json(json.dumps(variables | given))
            if not continue_final_message:
                return text
            last = str(messages[-1]["content"]).strip()
            if add_generation_prompt or last not in text:
                raise ValueError("the final message cannot be continued in this prompt")
            return text[: text.rindex(last) + len(last)]

        texts = render(conversation) if is_chat(conversation) else list(map(render, conversation))
        if not tokenize:
            return texts
        encoding = self(texts, False, padding, truncation, max_length, return_tensors)
        return encoding if return_dict else encoding["input_ids"]

    def encode(self, text: str, add_special_tokens: bool = True, **options: Any) -> Any:
        """The tokens of a text. `options` are those of a call."""
        if options:
            return self(text, add_special_tokens, **options).input_ids
        return super().encode(text, add_special_tokens)

    def convert_tokens_to_string(self, tokens: Sequence[str]) -> str:
        """The text of some spellings."""
        return self.decode([self._ids[spelling] for spelling in tokens])

    def tokenize(self, text: str, add_special_tokens: bool = False) -> list[str]:
        """The spellings of a text's tokens, such as "Ġthe"."""
        return [self._spellings[token] for token in self.encode(text, add_special_tokens)]

    def convert_ids_to_tokens(self, ids: Any) -> Any:
        """The spelling of a token, or a list of them. An id outside the vocabulary has None."""
        tokens = torch.as_tensor(ids, dtype=torch.long)
        found = [
            self._spellings[i] if 0 <= i < len(self) else None for i in tokens.flatten().tolist()
        ]
        return found if tokens.ndim else found[0]

    def convert_tokens_to_ids(self, tokens: str | Sequence[str]) -> Any:
        """The id of a spelling, or a list of them. An unknown one has None."""
        return (
            self._ids.get(tokens) if isinstance(tokens, str) else list(map(self._ids.get, tokens))
        )

    def get_vocab(self) -> dict[str, int]:
        """Every token's id, by its spelling."""
        return dict(self._ids)

    @lazy_property
    def _spellings(self) -> list[str]:
        return self._native.spellings()

    @lazy_property
    def _ids(self) -> dict[str, int]:
        return {spelling: token for token, spelling in enumerate(self._spellings) if spelling}

    @lazy_property
    def _digest(self) -> str:
        return xxhash.xxh3_128_hexdigest("\n".join(self._spellings).encode())

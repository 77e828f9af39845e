"""`Model`: a quantized checkpoint behind the interface of TransformerLens's HookedTransformer."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.cache import Positions, recording_hooks, wrap_cache
from bitlens.activations.hooks import (
    Attachment,
    HookList,
    HookRegistry,
    NamesFilter,
)
from bitlens.activations.model_hooks import ModelHooks
from bitlens.activations.model_saes import ModelSaes
from bitlens.gradients.model_parameters import ModelParameters
from bitlens.gradients.model_passes import Pass
from bitlens.images.pictures import Pictures
from bitlens.images.prompt import ImagePrompt, tiles_in
from bitlens.images.vision import Vision
from bitlens.lens.lora import Lora
from bitlens.lens.model_weights import ModelWeights
from bitlens.lens.weights import Processing, Weights
from bitlens.loading.config import describe
from bitlens.loading.fingerprint import Fingerprint, load_with_fingerprint
from bitlens.loading.options import Math, Source, dtype_name, lasting_name, resolve
from bitlens.text.generation import Generation, Sampling, Step
from bitlens.text.model_text import Input, ModelText, Side, Tokens, as_batch, texts_in
from bitlens.text.speculation import NAMED_SOURCES, Speculation
from bitlens.text.transformers_tokenizer import Messages, default_padding_side, is_chat

ReturnType = Literal["logits", "loss", "both"] | None


class Output(NamedTuple):
    """What `return_type="both"` gives."""

    logits: Tensor
    loss: Tensor


def load(
    model: str | os.PathLike[str],
    *,
    revision: str | None = None,
    dtype: str | torch.dtype | None = "auto",
    math: Math = "exact",
    kv_dtype: str | torch.dtype | None = "auto",
    quantize: str | None = None,
    device: str | torch.device = "cpu",
    threads: int | None = None,
    context: int | None = None,
    draft: str | os.PathLike[str] = "none",
    draft_length: int = 0,
    mmproj: str | os.PathLike[str] | None = None,
    image_tokens: int | None = None,
    lora: str | os.PathLike[str] | None = None,
) -> "Model":
    """Loads a GGUF file, a folder, or a Hugging Face name, `owner/name[:QUANT]`.

    `revision` is a branch, tag or commit on the hub, as in `owner/name@REVISION`.
    The other options are those of the `bitlens` command, but that `math` is "exact" by default,
    and that `generate` speculates only if `draft` is "auto", "lookup" or a smaller model.
    """
    if draft == "auto" and str(device) != "cpu":  # There a guess could change a result.
        draft = "none"
    source = Source(
        name=lasting_name(model, revision),
        dtype=dtype_name(dtype),
        math=math,
        kv_dtype=dtype_name(kv_dtype),
        quantize=quantize,
        device=str(device),
        threads=threads or 0,
        context=context or 0,
        draft=str(draft) if draft in NAMED_SOURCES else lasting_name(draft),
        draft_length=draft_length,
        mmproj=None if mmproj is None else os.path.abspath(mmproj),
        image_tokens=image_tokens or 0,
    )
    loaded = Model(source)
    if lora is not None:
        loaded.load_lora(lora)
    return loaded


def _load_again(source: Source, state: dict[str, Any]) -> "Model":
    model = Model(source)
    if changed := model.fingerprint.differences(state.get("fingerprint", model.fingerprint)):
        raise _core.Error(
            f"{source.name} is not the model that was pickled: it has other {changed[0]}"
        )
    vars(model.cfg).update(state["cfg"])
    model.weights = Weights(model.engine, state["processing"])
    model.compatibility_mode = state["compatibility_mode"]
    model.tokenizer.padding_side = state["padding_side"]
    if state.get("pad_token_id") is not None:
        model.tokenizer.pad_token_id = state["pad_token_id"]
    model.recompute_layers = state.get("recompute_layers", False)
    model.requires_grad_(state.get("requires_grad", False))
    if factors := state.get("lora"):
        model.lora = Lora(model.engine, factors)
        model.lora.enabled = state["lora_enabled"]
    return model


class Model(ModelHooks, ModelSaes, ModelText, ModelParameters):
    """A loaded model; see `load`. Threads may share one, and their calls take turns."""

    fingerprint: Fingerprint  # Of the checkpoint as it was loaded.
    registry: HookRegistry

    def __init__(self, source: Source) -> None:
        self.source = source
        path = resolve(source.name)
        self.engine, self.fingerprint = load_with_fingerprint(source, path)
        checkpoint = _core.locate_checkpoint(path)
        cfg = describe(self.engine, source.name)
        ModelText.__init__(self, self.engine, cfg, source.name)
        if self.tokenizer.has_vocabulary:
            self.tokenizer.padding_side = default_padding_side(checkpoint, cfg.family)
        ModelHooks.__init__(self, self.engine, cfg)
        ModelWeights.__init__(self, self.engine, cfg, self.hook_dict)
        self.compatibility_mode = False
        self._speculation = Speculation(self.engine, source)

    def __repr__(self) -> str:
        info = self.engine.info
        return (
            f"Model({self.source.name!r}: {self.cfg.family}, {info.weight_bytes / 1e6:,.0f} MB, "
            f"{info.dtype.name}, {info.math.name}, {info.device})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's name, settings and fingerprint, and loads the files again."""
        if self.registry.attached:
            raise TypeError("a model cannot be pickled or sent to a worker with hooks attached")
        return self.reduce_without_hooks()

    def reduce_without_hooks(self) -> tuple[Any, ...]:
        """What a pickle holds, whatever hooks are attached."""
        state = {
            "fingerprint": self.fingerprint,
            "cfg": vars(self.cfg),
            "processing": self.weights.processing,
            "compatibility_mode": self.compatibility_mode,
            "padding_side": self.tokenizer.padding_side,
            "pad_token_id": self.tokenizer.pad_token_id if self.tokenizer.has_vocabulary else None,
            "recompute_layers": self.recompute_layers,
            "requires_grad": self._records_all,
            "lora": self.lora and self.lora.factors,
            "lora_enabled": self.lora and self.lora.enabled,
        }
        return _load_again, (self.source, state)

    @property
    def vision(self) -> Vision:
        """Makes prompts with pictures. It raises, saying why, if the model cannot see."""
        return Vision(self.engine, self.cfg, self.tokenizer)

    # Running.

    def __call__(self, input: Input, *args: Any, **kwargs: Any) -> Any:
        """See `forward`."""
        return self.forward(input, *args, **kwargs)

    def forward(
        self,
        input: Input,
        return_type: ReturnType = "logits",
        loss_per_token: bool = False,
        prepend_bos: bool | None = None,
        padding_side: Side | None = None,
        start_at_layer: int | None = None,
        tokens: Tokens | ImagePrompt | None = None,
        *,
        attention_mask: Tokens | None = None,
        stop_at_layer: int | None = None,
        images: Pictures | None = None,
        _hooks: Sequence[Attachment] = (),
    ) -> Any:
        """Runs text or `[batch, pos]` tokens, and returns `[batch, pos, d_vocab]` logits.

        `return_type` may ask for the loss, both, or nothing. With `start_at_layer`, `input` is the
        residual that enters that layer, and a loss needs `tokens`. With `stop_at_layer`, the result
        is the residual that would enter that layer. Both may count from the end.

        `images` are paths, PIL images or arrays, for each of which a text has a `vision.marker()`.
        """
        if return_type not in ("logits", "loss", "both", None):
            raise ValueError(f'expected "logits", "loss", "both" or None, found {return_type!r}')
        residual = None
        if start_at_layer is None:
            input = self._with_images(input, images, attention_mask, prepend_bos)
            tiles = tiles_in(input)
            ids, mask = self.prepare_input(input, attention_mask, prepend_bos, padding_side)
            known: Tensor | None = ids
        else:
            residual = self._as_residual(input)
            if tokens is None and images is not None:
                raise ValueError("pictures with start_at_layer need tokens=")
            given = None if tokens is None else self._with_images(tokens, images, attention_mask)
            tiles = tiles_in(given)
            if isinstance(given, ImagePrompt):
                known, mask = self.prepare_input(given, attention_mask)
            else:
                known = None if given is None else as_batch(given, "tokens")
                mask = None if attention_mask is None else as_batch(attention_mask, "a mask")
        layers = range(self.cfg.n_layers)[start_at_layer:stop_at_layer]
        stop_layer = None if stop_at_layer is None else max(layers.start, layers.stop)
        output = _core.Output.logits if return_type else _core.Output.nothing
        if stop_layer is not None:
            output = _core.Output.residual
        work = Pass(known, mask, output, residual, layers.start, stop_layer, tiles)
        result = self.run_pass(work, _hooks)
        if stop_layer is not None or return_type == "logits":
            return result
        if return_type is None:
            return None
        if known is None:
            raise ValueError("a loss from start_at_layer needs tokens=")
        loss = self.loss_fn(result, known, mask, loss_per_token)
        return loss if return_type == "loss" else Output(result, loss)

    def loss_fn(
        self,
        logits: Tensor,
        tokens: Tensor,
        attention_mask: Tensor | None = None,
        per_token: bool = False,
    ) -> Tensor:
        """The cross-entropy of each next token, or its mean, less what the mask rules out."""
        # The last position's loss is dropped only afterwards, which saves copies of the logits.
        targets = tokens.roll(-1, dims=1)[..., None].long()
        losses = -logits.log_softmax(dim=-1).gather(-1, targets)[:, :-1, 0]
        is_real = torch.ones_like(tokens) if attention_mask is None else attention_mask
        counts = (is_real[:, :-1] != 0) & (is_real[:, 1:] != 0)
        return losses.masked_fill(~counts, 0) if per_token else losses[counts].mean()

    def run_with_hooks(
        self,
        *args: Any,
        fwd_hooks: HookList = (),
        bwd_hooks: HookList = (),
        reset_hooks_end: bool = True,
        clear_contexts: bool = False,
        **kwargs: Any,
    ) -> Any:
        """`forward`, with `(name or predicate, hook)` pairs for this call only."""
        hooks = self.registry.bind(fwd_hooks) + self.registry.bind(bwd_hooks, direction="bwd")
        with self.registry.ending(hooks, not reset_hooks_end, clear_contexts):
            return self.forward(*args, _hooks=hooks, **kwargs)

    def run_with_cache(
        self,
        *args: Any,
        names_filter: NamesFilter = None,
        device: str | torch.device | None = None,
        remove_batch_dim: bool = False,
        incl_bwd: bool = False,
        reset_hooks_end: bool = True,
        clear_contexts: bool = False,
        pos_slice: Positions = None,
        return_cache_object: bool = True,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        """The result of `forward`, and the activations that `names_filter` picks, or all.

        The cache is TransformerLens's ActivationCache if that is installed. With `incl_bwd`, the
        result must be one number, such as the loss, and "NAME_grad" holds its gradient at NAME.
        """
        record: dict[str, Tensor] = {}
        points = self.registry.select(names_filter)
        hooks = recording_hooks(points, record, pos_slice, remove_batch_dim, device, incl_bwd)
        with (
            self.registry.ending(hooks, not reset_hooks_end, clear_contexts),
            torch.set_grad_enabled(incl_bwd or torch.is_grad_enabled()),
        ):
            result = self.forward(*args, _hooks=hooks, **kwargs)
            if incl_bwd:
                loss = result.loss if isinstance(result, Output) else result
                if loss is None or loss.numel() != 1:
                    raise ValueError(
                        'incl_bwd needs return_type="loss"; for another metric, take the hooks of '
                        "get_caching_hooks(incl_bwd=True), and call backward() on it"
                    )
                loss.backward()
        if names_filter is not None and not callable(names_filter):
            asked = [names_filter] if isinstance(names_filter, str) else names_filter
            ends = ("", "_grad")
            aliases = {n + end: self.registry.find(n).name + end for n in asked for end in ends}
            record |= {name: record[own] for name, own in aliases.items() if own in record}
        if return_cache_object:
            return result, wrap_cache(record, self, has_batch_dim=not remove_batch_dim)
        return result, record

    def generate(
        self,
        input: Input | Messages = "",
        max_new_tokens: int = 10,
        stop_at_eos: bool = True,
        eos_token_id: int | Sequence[int] | None = None,
        do_sample: bool = True,
        top_k: int | None = None,
        top_p: float | None = None,
        temperature: float = 1.0,
        freq_penalty: float = 0.0,
        use_past_kv_cache: bool = True,
        prepend_bos: bool | None = None,
        padding_side: Side | None = None,
        return_type: Literal["input", "str", "tokens"] = "input",
        verbose: bool = True,
        attention_mask: Tokens | None = None,
        images: Pictures | None = None,
    ) -> Any:
        """The input with its continuation, as text or as tokens. Texts are padded on the left.

        A list of messages goes through the chat template, and as text gives the reply alone.

        Attached hooks see the prompt and then one position at a time, or, without
        `use_past_kv_cache`, the whole sequence each time. The final norm and the logits are
        computed for the last position only. A model that was loaded with a `draft` speculates
        on a single unpadded sequence, unless it has hooks, pictures or processed weights.
        """
        if return_type not in ("input", "str", "tokens"):
            raise ValueError(f'expected "input", "str" or "tokens", found {return_type!r}')
        if is_reply := is_chat(input):
            input = self._render_chat(cast(Messages, input), images)
            prepend_bos = False if images is None else prepend_bos  # The template writes any.
        input = cast(Input, input)
        is_text = texts_in(input) is not None
        side = "left" if is_text else padding_side
        input = self._with_images(input, images, attention_mask, prepend_bos)
        tokens, mask = self.prepare_input(input, attention_mask, prepend_bos, side)
        if (tiles := tiles_in(input)) and mask is not None and ((mask != 0).int().diff() < 0).any():
            raise ValueError("a prompt with pictures must be padded on the left")
        generation = Generation(
            Sampling(temperature if do_sample else 0, top_k, top_p, freq_penalty),
            max_new_tokens,
            self.cfg.n_ctx,
            self._stop_tokens(eos_token_id) if stop_at_eos else [],
            self.tokenizer.suppressed_token_ids if self.tokenizer.has_vocabulary else [],
            use_past_kv_cache,
            verbose,
        )
        if mask is None:
            is_padded = len(tokens) > 1 and self.tokenizer.has_vocabulary
            mask = (
                self.tokenizer.right_padding_mask(tokens) if is_padded else torch.ones_like(tokens)
            )
        is_plain = use_past_kv_cache and not (self.registry.active() or self.compatibility_mode)
        step: Step
        if (
            self.source.draft != "none"
            and is_plain
            and len(tokens) == 1
            and mask.all()
            and not tiles
        ):
            step = self._speculation.start(self.lora.resident() if self.lora else None)
        else:
            batch = self.new_batch(capacity=tokens.shape[1] + max_new_tokens)
            step = generation.step_of(batch, tiles)
        first = tokens.shape[1] if is_reply else 0
        tokens = generation.extend(step, tokens, mask)
        if return_type == "tokens" or (return_type == "input" and not is_text):
            return tokens
        texts = self.tokenizer.batch_decode(tokens[:, first:], skip_special_tokens=True)
        return texts[0] if len(texts) == 1 else texts

    def set_use_attn_in(self, use_attn_in: bool) -> None:
        """Offers `hook_attn_in`. Grouped queries must be ungrouped first."""
        self.new_batch(options=replace(self.cfg, use_attn_in=use_attn_in).hook_options())
        self.cfg.use_attn_in = use_attn_in

    # Weights.

    def enable_compatibility_mode(
        self,
        disable_warnings: bool = False,
        no_processing: bool = False,
        fold_ln: bool = True,
        center_writing_weights: bool = True,
        center_unembed: bool = True,
        fold_value_biases: bool = True,
    ) -> None:
        """Makes activations and weights those of TransformerLens's default weight processing.

        Stored weights stay as they are, so `no_processing=True` undoes it.
        """
        steps = Processing(fold_ln, center_writing_weights, center_unembed, fold_value_biases)
        self.weights = Weights(self.engine, Processing() if no_processing else steps)
        kind = self.cfg.normalization_type.removesuffix("Pre")
        vars(self.cfg)["normalization_type"] = kind + "Pre" * self.weights.processing.fold_ln
        self.compatibility_mode = True

    def tokens_to_residual_directions(self, tokens: str | int | Tokens) -> Tensor:
        """Each token's column of `W_U`: `[..., d_model]`, or `[d_model]` for a single token."""
        ids = torch.as_tensor(self.to_single_token(tokens) if isinstance(tokens, str) else tokens)
        directions = self.weights.reader("unembed", ids.flatten())
        return directions[0] if ids.numel() == 1 else directions.view(*ids.shape, self.cfg.d_model)

    def _with_images(
        self,
        input: Input,
        images: Pictures | None,
        mask: Tokens | None,
        prepend_bos: bool | None = None,
    ) -> Input:
        if images is None:
            return input
        if isinstance(input, ImagePrompt):
            raise ValueError("this prompt has its pictures already")
        if (texts := texts_in(input)) is not None:
            return self.vision.prompt(texts, images, prepend_bos)
        return self.vision.prompt_of_tokens(*self.prepare_input(input, mask), images)

    def _as_residual(self, input: object) -> Tensor:
        found = list(input.shape) if isinstance(input, Tensor) else type(input).__name__
        if not isinstance(input, Tensor) or input.ndim != 3 or input.shape[2] != self.cfg.d_model:
            raise ValueError(
                f"start_at_layer takes a residual [batch, pos, {self.cfg.d_model}], found {found}"
            )
        return input

    def _stop_tokens(self, given: int | Sequence[int] | None) -> list[int]:
        if given is not None:
            return torch.as_tensor(given).flatten().tolist()
        return self.tokenizer.stop_token_ids if self.tokenizer.has_vocabulary else []

    def _render_chat(self, messages: Messages, images: Pictures | None) -> str:
        if images is not None:
            return self.vision.render(messages)
        render = self.tokenizer.apply_chat_template
        return str(render(messages, add_generation_prompt=True, tokenize=False))

"""Decoded weights, and TransformerLens's processing of them.

Stored weights never change. Processing is applied to the copies that are decoded on request, and
the forward pass gets the adjustments that have the same effect on every activation.
"""

import hashlib
import re
from dataclasses import dataclass

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import as_token_ids
from bitlens.lens.lazy import lazy_property
from bitlens.lens.lora import Factors, Lora

ROWS_AT_ONCE = 4096
# The norms that `Weights.fingerprint` samples. Stored harvests depend on this very set.
SAMPLED_NORMS = re.compile(
    r"ln_final|layer_inputs\.norm|blocks\.\d+\.(ln[12](_post)?|attn\.[qkv]_norm|layer_input\.norm)"
)
# Parts that read a latent, and not the residual, in a layer that has the matrix which makes it.
LATENT_SOURCES = {
    "q": "attn.q_down",
    "rot_q": "attn.q_down",
    "k_up": "attn.kv_down",
    "v_up": "attn.kv_down",
    "experts": "mlp.latent_down",
}


@dataclass(frozen=True)
class Processing:
    """The steps of TransformerLens's weight processing, by its names."""

    fold_ln: bool = False
    center_writing_weights: bool = False
    center_unembed: bool = False
    fold_value_biases: bool = False


def centred(tensor: Tensor) -> Tensor:
    """Less the mean over its last axis."""
    return tensor - tensor.mean(dim=-1, keepdim=True)


class Weights:
    """A model's modules after any adapter and processing. Matrices are `[outputs, inputs]`."""

    def __init__(self, engine: _core.Model, processing: Processing) -> None:
        self._engine = engine
        self.lora: Lora | None = None
        self.traits = engine.traits()
        self.modules = {module.name: module for module in engine.modules()}
        self._has_layer_norms = self.modules["ln_final"].kind == _core.ModuleKind.layer_norm
        # Centring is left out where it would change the model's predictions.
        self.processing = Processing(
            processing.fold_ln,
            processing.center_writing_weights and self._has_layer_norms,
            processing.center_unembed and not self.traits.logit_cap,
            processing.fold_value_biases,
        )

    def stored(self, name: str, rows: Tensor | None = None) -> Tensor:
        """A matrix or some of its rows, as the checkpoint has it."""
        ids = None if rows is None else as_token_ids(rows)
        return torch.from_numpy(self._engine.weight(name, ids))

    def stored_bias(self, name: str) -> Tensor:
        """A bias as the checkpoint has it, or zeros."""
        return torch.from_numpy(self._engine.bias(name))

    def fingerprint(self) -> str:
        """What harvests of format 1 hold: a hash of two rows of each matrix, and of most norms.

        It misses most changes to a model; `Model.fingerprint` does not.
        """
        sample = hashlib.sha256()
        for name, module in self.modules.items():
            if module.kind == _core.ModuleKind.matrix or SAMPLED_NORMS.fullmatch(name):
                rows = self.stored(name, torch.tensor([0, module.rows - 1]))
                sample.update(rows.numpy().tobytes())
        return sample.hexdigest()

    def norm(self, name: str) -> tuple[Tensor, Tensor]:
        """A norm's gain and bias: ones and zeros once they are folded into its readers."""
        gain, bias = self.stored(name)[0], self.stored_bias(name)
        if self.processing.fold_ln and name.endswith((".ln1", ".ln2", "ln_final")):
            return torch.ones_like(gain), torch.zeros_like(bias)
        return gain, bias

    def table(self, name: str, rows: Tensor | None = None) -> Tensor:
        """An embedding or some of its rows, `[entries, d_model]`."""
        table = self.stored(name, rows)
        if name == "embed":
            table *= self.traits.embedding_scale
        return centred(table) if self.processing.center_writing_weights else table

    def reader(self, name: str, rows: Tensor | None = None) -> Tensor:
        """A matrix that reads the residual through a norm, or some of its rows."""
        matrix = self._adapted(name, rows)
        if name == "unembed" and self.processing.center_unembed:
            matrix -= self._mean_unembedding
            if factors := self._factors(name):
                matrix -= factors.scale * factors.up.mean(dim=0) @ factors.down
        norm = self._folded_norm(name)
        if norm is None:
            return matrix
        matrix *= self.stored(norm)
        return centred(matrix) if self._has_layer_norms else matrix

    def reader_bias(self, name: str) -> Tensor:
        """The bias of a matrix that reads the residual."""
        bias = self._bias_with_norms(name)
        if name.endswith(".attn.v") and self._folds_values(name.removesuffix(".v")):
            bias.zero_()
        if (factors := self._factors(name)) and (norm := self._folded_norm(name)):
            bias += factors.scale * factors.up @ (factors.down @ self.stored_bias(norm))
        return centred(bias) if name == "unembed" and self.processing.center_unembed else bias

    def writer(self, name: str) -> Tensor:
        """A matrix that writes to the residual."""
        matrix = self._adapted(name)
        return centred(matrix.T).T if self.processing.center_writing_weights else matrix

    def writer_bias(self, name: str) -> Tensor:
        """The bias of a matrix that writes to the residual."""
        bias = self._moved_biases.get(name, self.stored_bias(name)).clone()
        return centred(bias) if self.processing.center_writing_weights else bias

    @lazy_property
    def adjustments(self) -> _core.Adjustments:
        """What makes the forward pass that of the processed weights."""
        adjustments = _core.Adjustments()
        adjustments.centre_writes = self.processing.center_writing_weights
        adjustments.centre_logits = self.processing.center_unembed
        adjustments.fold_norms = self.processing.fold_ln
        adjustments.biases = {name: bias.tolist() for name, bias in self._moved_biases.items()}
        return adjustments

    def check_lora(self) -> None:
        """Raises if a value bias has moved past a matrix that the adapter changes."""
        for name in self._moved_biases if self.lora else ():
            if name.endswith(".o") and self._factors(name):
                raise _core.Error(
                    f"the value biases cannot be folded, as the adapter changes {name}; call "
                    "enable_compatibility_mode(fold_value_biases=False)"
                )

    def _factors(self, name: str) -> Factors | None:
        factors = self.lora.factors_of(name) if self.lora else None
        return factors and Factors(factors.down.detach(), factors.up.detach(), factors.scale)

    def _adapted(self, name: str, rows: Tensor | None = None) -> Tensor:
        matrix = self.stored(name, rows)
        if factors := self._factors(name):
            up = factors.up if rows is None else factors.up[rows.long()]
            matrix.addmm_(up, factors.down, alpha=factors.scale)
        return matrix

    def _folded_norm(self, name: str) -> str | None:
        """The norm that is folded into a matrix, if it reads through one and norms are folded."""
        if not self.processing.fold_ln:
            return None
        if name == "unembed":
            return "ln_final"
        _, layer, branch, own, *_ = name.split(".")
        if own in LATENT_SOURCES and f"blocks.{layer}.{LATENT_SOURCES[own]}" in self.modules:
            return None
        norms = [f"blocks.{layer}.{own}" for own in (["ln2"] if branch == "mlp" else []) + ["ln1"]]
        return next((norm for norm in norms if norm in self.modules), None)

    def _folds_a_norm_bias(self, name: str) -> bool:
        norm = self._folded_norm(name)
        return norm is not None and self.modules[norm].has_bias

    def _bias_with_norms(self, name: str) -> Tensor:
        bias = self.stored_bias(name)
        norm = self._folded_norm(name)
        if norm is not None and self.modules[norm].has_bias:
            bias += self._times(name, self.stored_bias(norm))
        return bias

    def _folds_values(self, attention: str) -> bool:
        values = self.modules.get(f"{attention}.v")
        if values is None or f"{attention}.v_norm" in self.modules:
            return False
        if not self.traits.layers[int(attention.split(".")[1])].passes_value_bias:
            return False
        has_bias = values.has_bias or self._folds_a_norm_bias(values.name)
        return self.processing.fold_value_biases and has_bias

    @lazy_property
    def _moved_biases(self) -> dict[str, Tensor]:
        """A pattern sums to one, so the constant part of the values can move to the output."""
        biases = {}
        for layer, traits in enumerate(self.traits.layers):
            attention = f"blocks.{layer}.attn"
            if not self._folds_values(attention):
                continue
            v, o = f"{attention}.v", f"{attention}.o"
            constant = self._bias_with_norms(v)
            by_head = constant.view(traits.kv_heads, -1)
            by_head = by_head.repeat_interleave(traits.heads // traits.kv_heads, dim=0)
            biases[v] = self.stored_bias(v) - constant
            biases[o] = self.stored_bias(o) + self._times(o, by_head.flatten())
        return biases

    def _bands(self, name: str) -> tuple[Tensor, ...]:
        return tuple(torch.arange(self.modules[name].rows).split(ROWS_AT_ONCE))

    def _times(self, name: str, vector: Tensor) -> Tensor:
        return torch.cat([self.stored(name, rows) @ vector for rows in self._bands(name)])

    @lazy_property
    def _mean_unembedding(self) -> Tensor:
        sums = [self.stored("unembed", rows).sum(dim=0) for rows in self._bands("unembed")]
        return torch.stack(sums).sum(dim=0) / self.modules["unembed"].rows

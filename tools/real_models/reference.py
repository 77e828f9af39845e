"""Reference logits: transformers in f32, on independently decoded weights."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from . import decode
from .catalog import BNB_RECIPE, MLX_RECIPE, Checkpoint, Model
from .quantize import source_folder
from .support import digest, note, staged

TOKEN_COUNT = 64
GPT2_CONV1D_WEIGHTS = ("c_attn.weight", "c_proj.weight", "c_fc.weight")


@dataclass(frozen=True)
class Reference:
    """Tokens, and the logits that a checkpoint must give for them."""

    tokens: list[int]
    logits: Any  # [tokens, vocabulary]

    def worst_error(self, logits: Any) -> float:
        """Returns the largest relative L2 distance of any position from the reference."""
        expected = self.logits.astype(np.float64)
        distances = np.linalg.norm(logits - expected, axis=1)
        return float(np.max(distances / np.linalg.norm(expected, axis=1)))


def load_reference(checkpoint: Checkpoint, text: str) -> Reference:
    """Returns the reference for the text's first tokens, computing it only once."""
    file = checkpoint.work / "references" / f"{checkpoint.name}-{digest(text.encode())}.npz"
    if not file.exists() or file.stat().st_mtime < checkpoint.path.stat().st_mtime:
        note(f"{checkpoint.name}: running transformers")
        tokens = _first_tokens(checkpoint.model, text)
        with staged(file) as output:
            np.savez(output, tokens=tokens, logits=_logits(checkpoint, tokens))
    with np.load(file) as saved:
        return Reference(saved["tokens"].tolist(), saved["logits"])


def _first_tokens(model: Model, text: str) -> list[int]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(source_folder(model) / "tokenizer.json"))
    return list(tokenizer.encode(text).ids[:TOKEN_COUNT])


@lru_cache(maxsize=1)
def _network(model: Model) -> Any:
    """Builds the architecture with random weights, so that no original weight can survive."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(source_folder(model), tie_word_embeddings=False)
    network = AutoModelForCausalLM.from_config(
        config, dtype=torch.float32, attn_implementation="eager"
    )
    return network.eval()


def _decoded_weights(checkpoint: Checkpoint, config: Any) -> decode.Weights:
    if checkpoint.recipe == MLX_RECIPE:
        return decode.decode_mlx(checkpoint.path, config)
    if checkpoint.recipe == BNB_RECIPE:
        return decode.decode_bitsandbytes(checkpoint.path)
    return decode.decode_gguf(checkpoint.path, config)


def _logits(checkpoint: Checkpoint, tokens: list[int]) -> Any:
    import torch

    network = _network(checkpoint.model)
    state = {}
    for name, values in _decoded_weights(checkpoint, network.config).items():
        tensor = torch.from_numpy(values)
        state[name] = tensor.T if name.endswith(GPT2_CONV1D_WEIGHTS) else tensor
    if "lm_head.weight" not in state:
        embedding = next(name for name in state if "wte" in name or "embed_tokens" in name)
        state["lm_head.weight"] = state[embedding]
    network.load_state_dict(state, strict=True)
    with torch.no_grad():
        return network(torch.tensor([tokens])).logits[0].numpy()

"""What tells one checkpoint from another, wherever it lies.

It is taken as the model loads, because the files may change or go afterwards.
"""

import glob
import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import xxhash

from bitlens import _core
from bitlens.loading.options import Source

CONFIG_FILES = ("config.json", "quantize_config.json")
TOKENIZER_FILES = (
    "added_tokens.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
)
# The engine reads these only where there is neither a tokenizer.json nor a tokenizer.model.
OTHER_TOKENIZER_FILES = ("merges.txt", "tekken.json", "vocab.json")
# These keys of a config say where and by what it was saved.
PROVENANCE_KEYS = ("_name_or_path", "transformers_version")


@dataclass(frozen=True)
class Fingerprint:
    """128-bit hashes. A GGUF file holds its config and tokenizer, so `weights` covers all three."""

    weights: str
    config: str = ""
    tokenizer: str = ""

    def differences(self, other: "Fingerprint") -> list[str]:
        """The names of the parts that differ."""
        return [part for part, value in asdict(self).items() if getattr(other, part) != value]


def load_with_fingerprint(source: Source, model: Path) -> tuple[_core.Model, Fingerprint]:
    """Loads a model from its local path, and hashes the very files that it was loaded from."""
    options = source.load_options()
    checkpoint = _core.locate_checkpoint(model)
    before = file_versions(checkpoint)
    engine = _core.Model.load(model, options)
    weights = xxhash.xxh3_128()
    _core.read_stored_weights(model, weights.update)
    others = (
        [hash_files(checkpoint, names) for names in (CONFIG_FILES, tokenizer_files(checkpoint))]
        if checkpoint.is_dir()
        else []
    )
    if file_versions(checkpoint) != before:
        raise _core.Error(f"{checkpoint} changed while it was being loaded; load it again")
    return engine, Fingerprint(weights.hexdigest(), *others)


def tokenizer_files(folder: Path) -> tuple[str, ...]:
    """The names of the files that can decide a folder's tokens."""
    if (folder / "tokenizer.json").exists() or (folder / "tokenizer.model").exists():
        return TOKENIZER_FILES
    return TOKENIZER_FILES + OTHER_TOKENIZER_FILES


def hash_files(folder: Path, names: tuple[str, ...]) -> str:
    """One hash of those of the named files that the folder has."""
    digest = xxhash.xxh3_128()
    for path in (folder / name for name in names):
        if not path.is_file() or not os.access(path, os.R_OK):
            continue  # The engine goes without it too.
        digest.update(path.name.encode())
        digest.update(CANONICAL_FORMS.get(path.name, Path.read_bytes)(path))
    return digest.hexdigest()


def canonical_config(path: Path) -> bytes:
    """A config's settings, spelled one way."""
    config = json.loads(path.read_bytes())
    settings = {key: value for key, value in config.items() if key not in PROVENANCE_KEYS}
    return json.dumps(settings, sort_keys=True).encode()


def special_token_ids(path: Path) -> bytes:
    """A generation config's BOS and EOS ids, which are all of it that activations depend on."""
    try:
        config = json.loads(path.read_bytes())
        parts = (config, config.get("text_config") or {})
        ids = [part.get(key) for part in parts for key in ("bos_token_id", "eos_token_id")]
    except (ValueError, AttributeError):
        return path.read_bytes()  # A model loads even if its tokenizer does not.
    return json.dumps(ids).encode()


CANONICAL_FORMS: dict[str, Callable[[Path], bytes]] = {
    "config.json": canonical_config,
    "generation_config.json": special_token_ids,
}


def file_versions(checkpoint: Path) -> dict[Path, tuple[int, int, int]]:
    """The inode, size and time of change of each of a checkpoint's files."""
    if checkpoint.is_dir():
        paths = [checkpoint / name for name in (*CONFIG_FILES, *TOKENIZER_FILES)]
        paths += checkpoint.glob("*.safetensors*")
    else:
        parts = re.sub(r"-00001(?=-of-\d{5}\.gguf$)", "-?????", glob.escape(checkpoint.name))
        paths = [checkpoint, *checkpoint.parent.glob(parts)]
    found = {path: path.stat() for path in paths if path.exists()}
    return {path: (at.st_ino, at.st_size, at.st_mtime_ns) for path, at in found.items()}

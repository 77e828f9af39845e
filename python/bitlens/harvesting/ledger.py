"""A harvest's manifest, which keeps the rows of two models or corpora out of one folder."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors

from bitlens import _core
from bitlens.harvesting.folder import MANIFEST, SHARDS, write_whole
from bitlens.harvesting.settings import Settings
from bitlens.harvesting.shards import Shard

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Harvest:
    """A finished harvest."""

    shards: list[Path]  # In the order of the corpus.
    rows: int
    reused_shards: int  # Those that an earlier run had written.


def recorded_prepend_bos(folder: Path) -> bool | None:
    """The setting of a folder's harvest, if it has one. `Ledger` reports a damaged manifest."""
    try:
        return bool(json.loads((folder / MANIFEST).read_bytes())["settings"]["prepend_bos"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


class Ledger:
    """Holds what a folder has against what the corpus needs, and writes its manifest.

    `in_format_1` gives the settings as a manifest of that format records them, if that differs.
    """

    def __init__(
        self, folder: Path, settings: Settings, in_format_1: Callable[[], Settings] | None = None
    ) -> None:
        self._folder = folder
        self._settings = settings
        self._format_1_settings: Settings | None = None  # Of a folder that began in that format.
        self._is_manifest_current = True
        self._shards: dict[str, int] = {}
        self._reused = 0
        if (folder / MANIFEST).exists():
            self._check_manifest(in_format_1 or settings.copy)
        elif any(folder.glob(SHARDS)):
            raise _core.Error(f"{folder} has shards but no {MANIFEST}; use another folder")
        else:
            self._write_manifest(is_complete=False)

    def enter(self, shard: Shard) -> bool:
        """Notes that the corpus has this shard, and returns whether it is written already."""
        self._shards[shard.file] = shard.rows
        path = self._folder / shard.file
        if not path.exists():
            return False
        try:
            with safetensors.safe_open(path, "pt") as file:
                digest = (file.metadata() or {}).get("digest")
        except safetensors.SafetensorError as error:
            raise _core.Error(f"{path} is damaged ({error}); delete it to have it redone") from None
        if digest != shard.digest:
            raise _core.Error(f"{path} was made from other texts; use another folder")
        self._reused += 1
        return True

    def store(self, shard: Shard, content: bytes) -> None:
        """Writes a shard, once the manifest records the settings that made it."""
        if not self._is_manifest_current:
            self._write_manifest(is_complete=False)
        write_whole(self._folder / shard.file, content)

    def finish(self) -> Harvest:
        """Marks the harvest complete."""
        for path in sorted(self._folder.glob(SHARDS)):
            if path.name not in self._shards:
                raise _core.Error(f"{path} was made from a longer corpus; use another folder")
        self._write_manifest(is_complete=True)
        paths = [self._folder / file for file in self._shards]
        return Harvest(paths, sum(self._shards.values()), self._reused)

    def _check_manifest(self, in_format_1: Callable[[], Settings]) -> None:
        path = self._folder / MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            version, earlier = manifest["format"], dict(manifest["settings"])
            resumed_with = dict(manifest.get("resumed_with", {}))
        except (ValueError, KeyError, TypeError):
            raise _core.Error(f"{path} is not the manifest of a harvest") from None
        if version not in (1, FORMAT_VERSION):
            raise _core.Error(f"{path} has format {version}; expected 1 or {FORMAT_VERSION}")
        if self._settings["hooks"]:
            raise _core.Error(
                f"cannot go on in {self._folder} with hooks attached: nothing shows that they "
                "are those of its harvest; use another folder"
            )
        if version == FORMAT_VERSION:
            self._compare(earlier, self._settings)
            return
        self._compare(earlier, in_format_1())
        if resumed_with:
            self._compare(resumed_with, self._settings)
        self._format_1_settings, self._is_manifest_current = earlier, bool(resumed_with)
        warnings.warn(
            f"{self._folder} has format 1, whose weaker fingerprint covers two rows of each matrix "
            "and no config or tokenizer; be sure that this is the model that began it",
            stacklevel=4,
        )

    def _compare(self, earlier: Settings, now: Settings) -> None:
        for key, value in now.items():
            if earlier.get(key) != value:
                raise _core.Error(
                    f"{self._folder} holds a harvest with other {key}: {earlier.get(key)}, "
                    f"not {value}; use another folder"
                )

    def _write_manifest(self, is_complete: bool) -> None:
        manifest = {
            "format": FORMAT_VERSION,
            "complete": is_complete,
            "settings": self._settings,
            "shards": self._shards,
        }
        if self._format_1_settings is not None:
            # Nothing vouches for its first shards, so it stays in format 1.
            manifest |= {"format": 1, "settings": self._format_1_settings}
            if self._reused < len(self._shards) or self._is_manifest_current:
                manifest["resumed_with"] = self._settings
        write_whole(self._folder / MANIFEST, json.dumps(manifest, indent=2).encode())
        self._is_manifest_current = True

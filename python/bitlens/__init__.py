"""Runs quantized language models exactly as stored, with every activation open to hooks."""

from bitlens import _old_paths
from bitlens._core import Error
from bitlens._core import version as __version__
from bitlens.activations.hooks import HookPoint, UnknownHookError
from bitlens.attribution import Circuit, attribute, attribute_edges
from bitlens.embedding import Embedder
from bitlens.harvesting import Harvest, harvest
from bitlens.images.prompt import ImagePrompt
from bitlens.lens.lora import Lora
from bitlens.loading.config import Config
from bitlens.matrix import QuantizedMatrix, TensorFile
from bitlens.model import Model, load
from bitlens.patching import Sweep, sweep
from bitlens.patching.plots import heat_map

__all__ = [
    "Circuit",
    "Config",
    "Embedder",
    "Error",
    "Harvest",
    "HookPoint",
    "ImagePrompt",
    "Lora",
    "Model",
    "QuantizedMatrix",
    "Sweep",
    "TensorFile",
    "UnknownHookError",
    "__version__",
    "attribute",
    "attribute_edges",
    "harvest",
    "heat_map",
    "load",
    "sweep",
]

_old_paths.register()

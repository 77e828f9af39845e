"""Writing a corpus's activations to shards, resumably, here or on a cluster."""

from bitlens.harvesting.folder import MANIFEST, locked_folder, write_whole
from bitlens.harvesting.ledger import FORMAT_VERSION, Harvest, Ledger
from bitlens.harvesting.run import check_recipe, harvest, lines_of
from bitlens.harvesting.settings import describe_settings
from bitlens.harvesting.shards import Recipe, Shard

__all__ = [
    "FORMAT_VERSION",
    "Harvest",
    "Ledger",
    "MANIFEST",
    "Recipe",
    "Shard",
    "check_recipe",
    "describe_settings",
    "harvest",
    "lines_of",
    "locked_folder",
    "write_whole",
]

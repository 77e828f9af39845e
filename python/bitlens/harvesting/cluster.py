"""Computes the shards of a harvest on a Ray cluster.

Workers only return bytes, and a shard's are the same each time. So Ray may run one again after a
worker dies, and the cluster needs no shared disk for the results.
"""

import importlib
import pickle
from collections.abc import Generator, Iterator
from typing import Any

from bitlens.harvesting.shards import Recipe, Shard
from bitlens.model import Model

# A shard that kills its worker this many times is not going to succeed.
ATTEMPTS = 4


def import_ray() -> Any:
    """Ray, which is an optional extra and slow to import."""
    try:
        return importlib.import_module("ray")
    except ImportError as error:
        message = 'harvesting on a cluster needs Ray: pip install "bitlens[ray]"'
        raise ImportError(message) from error


class HarvestWorker:
    """An actor that holds one copy of the model. Unpickling refuses other files of that name."""

    def __init__(self, pickled_model: bytes, recipe: Recipe) -> None:
        self._model: Model = pickle.loads(pickled_model)
        self._recipe = recipe

    def compute(self, shard: Shard) -> bytes:
        """See `Recipe.compute`."""
        return self._recipe.compute(self._model, shard)


def compute_on_cluster(
    model: Model, recipe: Recipe, shards: Iterator[Shard], address: str, workers: int | None
) -> Generator[tuple[Shard, bytes], None, None]:
    """Each shard with its content, as they are finished. A connection that is open is used."""
    ray = import_ray()
    if workers is not None and workers < 1:
        raise ValueError(f"expected 1 or more workers, found {workers}")
    pickled_model = pickle.dumps(model)
    connects = not ray.is_initialized()
    if connects:
        ray.init(address=address)
    actors: list[Any] = []
    try:
        nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes())
        if nodes == 0:
            raise RuntimeError(f"the Ray cluster at {address} has no node with a CPU")
        kind = ray.remote(HarvestWorker).options(
            num_cpus=1, max_restarts=-1, max_task_retries=ATTEMPTS - 1, scheduling_strategy="SPREAD"
        )
        # More would wait for a CPU for ever, each with a shard in hand.
        count = min(workers or nodes, int(ray.cluster_resources()["CPU"]))
        actors = [kind.remote(pickled_model, recipe) for _ in range(count)]
        yield from hand_out(actors, shards)
    finally:
        for actor in actors:
            ray.kill(actor)
        if connects:
            ray.shutdown()


def hand_out(actors: list[Any], shards: Iterator[Shard]) -> Iterator[tuple[Shard, bytes]]:
    """Gives each actor one shard at a time."""
    ray = import_ray()
    running: dict[Any, tuple[Any, Shard]] = {}

    def start_next(actor: Any) -> None:
        if (shard := next(shards, None)) is not None:
            running[actor.compute.remote(shard)] = (actor, shard)

    for actor in actors:
        start_next(actor)
    while running:
        (finished,), _ = ray.wait(list(running), num_returns=1)
        actor, shard = running.pop(finished)
        content = ray.get(finished)
        start_next(actor)
        yield shard, content

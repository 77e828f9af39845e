"""Computes the parts of a job, such as a harvest's shards, on a Ray cluster.

Workers only return results, and a part's is the same each time. So a part can run again after its
worker or node is lost, and the cluster needs no shared disk for the results.
"""

import importlib
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol, TypeVar

from bitlens import _core
from bitlens.model import Model

Part = TypeVar("Part")

# A part that kills its worker this many times is not going to succeed.
ATTEMPTS = 4


class Job(Protocol):
    """What every worker is given once."""

    def compute(self, model: Model, part: Any, /) -> Any:
        """The result of one part."""


def import_ray() -> Any:
    """Ray, which is an optional extra and slow to import."""
    try:
        return importlib.import_module("ray")
    except ImportError as error:
        message = 'running on a cluster needs Ray: pip install "bitlens[ray]"'
        raise ImportError(message) from error


class HarvestWorker:
    """An actor that holds one copy of the model. Unpickling refuses other files of that name."""

    def __init__(self, pickled_model: bytes, fingerprint: str | None, recipe: Job) -> None:
        self._model: Model = pickle.loads(pickled_model)
        if fingerprint is not None and self._model.weights.fingerprint() != fingerprint:
            raise _core.Error(f"{self._model.source.name} has other weights on this node")
        self._recipe = recipe

    def start(self) -> None:
        """Returns once the model is loaded."""

    def compute(self, shard: Any) -> Any:
        """See `Job.compute`."""
        return self._recipe.compute(self._model, shard)


def compute_on_cluster(
    model: Model, recipe: Job, shards: Iterator[Part], address: str, workers: int | None
) -> Generator[tuple[Part, Any], None, None]:
    """Each part with its result, as they are finished. A connection that is open is used."""
    ray = import_ray()
    if workers is not None and workers < 1:
        raise ValueError(f"expected 1 or more workers, found {workers}")
    pickled_model = pickle.dumps(model)
    connects = not ray.is_initialized()
    if connects:
        ray.init(address=address)
    actors: list[Any] = []

    def start_actor() -> Any:
        actors.append(kind.remote(pickled_model, None, recipe))
        return actors[-1]

    try:
        nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes())
        if nodes == 0:
            raise RuntimeError(f"the Ray cluster at {address} has no node with a CPU")
        kind = ray.remote(HarvestWorker).options(num_cpus=1, scheduling_strategy="SPREAD")
        count = min(workers or nodes, int(ray.cluster_resources()["CPU"]))
        yield from hand_out([start_actor() for _ in range(count)], shards, start_actor)
    finally:
        for actor in actors:
            ray.kill(actor)
        if connects:
            ray.shutdown()


def hand_out(
    actors: list[Any], shards: Iterator[Part], start_actor: Callable[[], Any] | None = None
) -> Iterator[tuple[Part, Any]]:
    """Gives each actor one part at a time. `start_actor` replaces one that is lost.

    An actor gets a part only once it has started, as a replacement may never find a free CPU.
    """
    ray = import_ray()
    starting = {actor.start.remote(): actor for actor in actors}
    running: dict[Any, tuple[Any, Part, int]] = {}
    idle: list[Any] = []
    waiting: deque[tuple[Part, int]] = deque()  # Each with its failed attempts.
    failed_starts = 0
    while True:
        if not waiting and (part := next(shards, None)) is not None:
            waiting.append((part, 0))
        if waiting and idle:
            actor, (part, failures) = idle.pop(), waiting.popleft()
            running[actor.compute.remote(part)] = actor, part, failures
            continue
        if not waiting and not running:
            return
        (finished,), _ = ray.wait([*running, *starting], num_returns=1)
        try:
            result = ray.get(finished)
        except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError):
            if finished in running:
                _, part, failures = running.pop(finished)
                waiting.appendleft((part, failures := failures + 1))
            else:
                del starting[finished]
                failures = failed_starts = failed_starts + 1
            if start_actor is None or failures >= ATTEMPTS:
                raise
            actor = start_actor()
            starting[actor.start.remote()] = actor
            continue
        if finished in starting:
            idle.append(starting.pop(finished))
            failed_starts = 0
        else:
            actor, part, _ = running.pop(finished)
            idle.append(actor)
            yield part, result

"""Harvests and attribution on a real Ray cluster of two nodes, on loopback."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

import bitlens
from cases import assert_close, path_of, random_tokens
from test_harvest import NAMES, SETTINGS, assert_same_rows, corpus

NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}


@pytest.fixture(scope="module")
def head():
    """A cluster of one node, to which this process is not connected."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback only, on any system.
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
        yield cluster
        cluster.shutdown()


@pytest.fixture
def cluster(head):
    if not head.worker_nodes:
        head.add_node(**NODE)
    return head


def workers(state=""):
    """The processes of this test's cluster that hold a model."""
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            if "".join(process.cmdline()[:1]).startswith(f"ray::HarvestWorker{state}"):
                found.append(process.pid)
        except psutil.Error:
            continue
    return found


def test_a_killed_worker_loses_and_doubles_no_row(cluster, tmp_path):
    model = bitlens.load(path_of("models/llama-gguf-q4-k-m"), threads=1)
    model.enable_compatibility_mode()
    texts, killed = corpus(1500), []
    settings = SETTINGS | {"rows_per_shard": 3000}

    def texts_and_a_kill():
        for text in texts:
            if not killed and any((tmp_path / "ray").glob("shard*")):
                killed.extend(workers(".compute")[:1])
                for pid in killed:
                    os.kill(pid, signal.SIGKILL)
            yield text

    result = bitlens.harvest(
        model,
        texts_and_a_kill(),
        NAMES,
        tmp_path / "ray",
        ray_address=cluster.address,
        workers=2,
        **settings,
    )
    assert killed
    assert_same_rows(result, bitlens.harvest(model, texts, NAMES, tmp_path / "here", **settings))


def until_after_a_lost_node(cluster, items, more):
    """Yields items until both nodes compute at once. Then one goes, and `more` items follow.

    The other node has no CPU to spare, so the lost worker's replacement never starts.
    """
    paused = set()
    while len(paused) < 2:
        yield next(items)
        # A worker that keeps up with the items would leave none for the other.
        for pid in set(workers(".compute")) - paused:
            os.kill(pid, signal.SIGSTOP)
            paused.add(pid)
    cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
    for pid in paused:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
    for _ in range(more):
        yield next(items)


def test_a_lost_node_loses_and_doubles_no_row(cluster, tmp_path):
    model = bitlens.load(path_of("models/llama-gguf-q4-k-m"), threads=1)
    settings, given = SETTINGS | {"rows_per_shard": 3000}, []
    texts = until_after_a_lost_node(cluster, iter(corpus(50_000)), 500)
    texts = (given.append(text) or text for text in texts)
    found = bitlens.harvest(
        model, texts, NAMES, tmp_path / "ray", ray_address=cluster.address, **settings
    )
    assert not cluster.worker_nodes
    assert_same_rows(found, bitlens.harvest(model, given, NAMES, tmp_path / "here", **settings))


def test_a_lost_node_changes_no_edges_score(cluster):
    model = bitlens.load(path_of("models/llama-gguf-q4-k-m"), threads=1)
    pairs, given = (tuple(random_tokens(model, 2, 4, 24, seed=seed)) for seed in range(5000)), []
    batches = (given.append(pair) or pair for pair in until_after_a_lost_node(cluster, pairs, 4))

    def metric(logits):
        return logits[:, -1, 7]

    def attribute(batches, **options):
        return bitlens.attribute_edges(model, batches, metric, progress=False, **options).scores

    found = attribute(batches, ray_address=cluster.address)
    assert not cluster.worker_nodes
    assert_close(found, attribute(given), tolerance=1e-5)

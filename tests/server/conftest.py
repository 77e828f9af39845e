import pytest

from harness import RANDOM_MODEL, Server


@pytest.fixture(scope="session")
def server():
    """A tiny Qwen2 with random weights."""
    with Server(RANDOM_MODEL, "--name", "tiny") as running:
        yield running

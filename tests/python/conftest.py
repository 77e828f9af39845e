import pytest
import torch

import bitlens
from bitlens.loading.options import resolve
from cases import GPT2, load_case

torch.set_grad_enabled(False)


@pytest.fixture(scope="session")
def gpt2_folder():
    try:
        return resolve(GPT2)
    except bitlens.Error as error:
        pytest.skip(f"GPT-2 cannot be fetched: {error}")


@pytest.fixture
def gradients():
    with torch.enable_grad():
        yield


@pytest.fixture
def model():
    """A tiny Llama with grouped queries, mixed widths and a tokenizer."""
    return load_case("models/llama-mlx-mixed-4-8")

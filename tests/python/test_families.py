"""Families whose attention TransformerLens's weight processing was not written for."""

import pytest
import torch

from cases import assert_close, load_case


@pytest.mark.parametrize("family", ["gpt-oss", "olmo3", "qwen3-next", "lfm2-moe"])
def test_compatibility_mode_keeps_the_predictions(family):
    model = load_case(f"families/{family}")
    tokens = torch.arange(3, 15)[None]
    expected = model(tokens).log_softmax(-1)
    model.enable_compatibility_mode()
    assert_close(model(tokens).log_softmax(-1), expected)
    assert model.blocks[1].attn.W_Q.shape[1] == model.cfg.d_model

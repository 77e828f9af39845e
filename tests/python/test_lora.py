"""Adapters beside PEFT on the decoded base."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import bitlens
from cases import GPUS, assert_close, edit_json, load_case, path_of, random_tokens
from transformers_twin import transformers_twin

LLAMA = "models/llama-gguf-q4-k-m"
TOKENS = torch.arange(3, 15)[None]


def peft_twin(case, folder, targets="all-linear", **settings):
    """Saves a random adapter, and returns PEFT's model with it."""
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=5, lora_alpha=2, target_modules=targets, init_lora_weights=False, **settings
    )
    twin = peft.get_peft_model(transformers_twin(path_of(case)), config).eval()
    twin.save_pretrained(folder, save_embedding_layers=False)
    return twin


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """A PEFT folder, and the logits that it gives."""
    folder = tmp_path_factory.mktemp("adapter")
    return folder, peft_twin(LLAMA, folder)(TOKENS).logits


@pytest.mark.parametrize(
    ("case", "targets", "settings"),
    [
        ("models/gpt2-bnb-nf4", "all-linear", {"fan_in_fan_out": True, "use_rslora": True}),
        (
            "models/llama-mlx-mixed-4-8",
            ["q_proj", "o_proj", "lm_head"],
            {"alpha_pattern": {"o_proj": 9}, "rank_pattern": {"q_proj": 20}},
        ),
        ("families/gpt-neox", "all-linear", {}),
        ("families/phi3-longrope", "all-linear", {}),
        ("families/qwen3-next", ["q_proj", "in_proj_qkvz", "in_proj_ba", "out_proj"], {}),
    ],
)
def test_logits_are_pefts_and_a_saved_adapter_loads_there(case, targets, settings, tmp_path):
    expected = peft_twin(case, tmp_path / "theirs", targets, **settings)(TOKENS).logits
    model = load_case(case, lora=tmp_path / "theirs")
    assert_close(model(TOKENS), expected)
    with model.lora.disabled():
        assert torch.equal(model(TOKENS), load_case(case)(TOKENS))
        assert (model(TOKENS) - expected).abs().max() > 0.01 * expected.abs().max()
    model.lora.save(tmp_path / "ours")
    twin = peft.PeftModel.from_pretrained(transformers_twin(path_of(case)), tmp_path / "ours")
    assert_close(twin(TOKENS).logits, expected)
    with torch.enable_grad():
        assert_close(model.requires_grad_()(TOKENS), expected)


@pytest.mark.parametrize("case", ["families/granite-hybrid", "families/gpt-oss"])
def test_peft_loads_a_new_adapter_of_a_model_with_experts(case, tmp_path):
    model = load_case(case)
    for factors in model.add_lora().factors.values():
        factors.up.data.normal_(std=0.1)
    model.lora.save(tmp_path)
    twin = peft.PeftModel.from_pretrained(transformers_twin(path_of(case)), tmp_path)
    assert_close(twin(TOKENS).logits, model(TOKENS))


def factors_in(folder):
    for name, tensor in load_file(folder / "adapter_model.safetensors").items():
        module, letter = (
            name.removeprefix("base_model.model.").removesuffix(".weight").split(".lora_")
        )
        yield module, letter.lower(), tensor


def write_mlx(source, folder):
    folder.mkdir()
    tensors = {
        f"{m}.lora_{letter}": tensor.T.contiguous() for m, letter, tensor in factors_in(source)
    }
    save_file(tensors, folder / "adapters.safetensors")
    config = {"fine_tune_type": "lora", "lora_parameters": {"rank": 5, "scale": 0.4}}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def write_gguf_adapter(source, path):
    cfg = load_case(LLAMA).cfg
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, cfg.n_layers)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 2)
    for module, letter, tensor in factors_in(source):
        if letter == "b" and module.endswith(("q_proj", "k_proj")):
            tensor = tensor.view(-1, 2, cfg.d_head // 2, 5).transpose(1, 2).reshape(-1, 5)
        writer.add_tensor(f"{names.get_name(module)}.weight.lora_{letter}", tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_every_format_gives_the_same_logits_through_the_command(llama, tmp_path):
    folder, expected = llama
    command = [
        Path(sys.executable).with_name("bitlens"),
        "logits",
        path_of(LLAMA),
        "--math",
        "exact",
    ]
    command += ["--tokens", ",".join(map(str, TOKENS[0].tolist())), "-o", tmp_path / "out.npy"]
    for path in (
        folder,
        write_mlx(folder, tmp_path / "mlx"),
        write_gguf_adapter(folder, tmp_path / "a.gguf"),
    ):
        subprocess.run([*command, "--batch-size", "5", "--lora", path], check=True)
        assert_close(torch.from_numpy(np.load(tmp_path / "out.npy")), expected[0], path.name)


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_adapts_too(llama, device):
    assert_close(load_case(LLAMA, lora=llama[0], device=device)(TOKENS), llama[1])


def test_hooks_weights_and_generation_see_the_adapter(llama):
    model = load_case(LLAMA, lora=llama[0], math="fast", draft="lookup")
    plain = model(TOKENS)
    reply = model.generate(TOKENS, 6, do_sample=False, stop_at_eos=False)
    assert torch.equal(model(reply)[0, 11:-1].argmax(dim=-1), reply[0, 12:])
    model.cfg.use_split_qkv_input = model.cfg.use_attn_result = True
    model.set_ungroup_grouped_query_attention(True)
    logits, cache = model.run_with_cache(TOKENS)
    assert torch.equal(logits, plain)
    assert torch.equal(pickle.loads(pickle.dumps(model))(TOKENS), plain)
    shares = torch.einsum("bphd,hdm->bphm", cache["z", 0], model.blocks[0].attn.W_O)
    assert_close(cache["result", 0], shares)
    with torch.enable_grad():
        logits, cache = model.requires_grad_().run_with_cache(TOKENS)
    assert_close(logits, llama[1])
    assert_close(cache["result", 0].sum(dim=2), cache["attn_out", 0])


def test_training_has_pefts_gradients_and_reaches_the_engine(tmp_path, gradients):
    twin = peft_twin(LLAMA, tmp_path)
    twin(TOKENS, labels=TOKENS).loss.backward()
    model = load_case(LLAMA, lora=tmp_path)
    model.lora.requires_grad_()
    model(TOKENS, return_type="loss").backward()
    for name, parameter in model.lora.named_parameters():
        theirs = "base_model.model.model." + name.replace(".weight", ".default.weight")
        assert_close(parameter.grad, twin.get_parameter(theirs).grad, name)

    model.add_lora(rank=4, targets=["v_proj", "mlp.down_proj"])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    with torch.no_grad():
        before = model(TOKENS, return_type="loss")
    assert before == load_case(LLAMA)(TOKENS, return_type="loss")
    for _ in range(15):
        model.zero_grad()
        model(TOKENS, return_type="loss").backward()
        optimizer.step()
    with torch.no_grad():
        assert model(TOKENS, return_type="loss") < before / 2
        for factors in model.lora.factors.values():
            factors.up.data.zero_()
        assert model(TOKENS, return_type="loss") == before


def test_a_harvest_records_the_adapter(model, tmp_path):
    def harvest():
        bitlens.harvest(model, ["the cat"], "hook_embed", tmp_path, progress=False)

    model.add_lora()
    harvest()
    model.lora.enabled = False
    with pytest.raises(bitlens.Error, match="other lora"):
        harvest()


def test_folded_value_biases_are_refused_with_an_adapter():
    model = load_case("models/gpt2-bnb-nf4")
    for factors in model.add_lora().factors.values():
        factors.up.data.normal_(std=0.1)
    tokens = random_tokens(model, 1, 5)
    expected = model(tokens).log_softmax(dim=-1)
    model.enable_compatibility_mode()
    with pytest.raises(bitlens.Error, match="fold_value_biases=False"):
        model(tokens)
    model.enable_compatibility_mode(fold_value_biases=False)
    assert_close(model(tokens).log_softmax(dim=-1), expected)


FIRST = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"


@pytest.mark.parametrize(
    ("settings", "edit", "message"),
    [
        ({"use_dora": True}, {}, "use_dora"),
        ({"peft_type": "IA3"}, {}, "found IA3"),
        ({"peft_type": None}, {}, "peft_type"),
        ({"init_lora_weights": "pissa"}, {}, "changed the base"),
        ({"lora_alpha": None}, {}, "lora_alpha"),
        ({"alpha_pattern": {".*proj": 1}}, {}, "expression"),
        ({}, {FIRST: None}, "not a LoRA factor"),
        ({}, {FIRST.replace("_A", "_B"): None}, "lora_B.weight is missing"),
        ({}, {FIRST: torch.ones(5, 7)}, "another base model"),
        ({}, {FIRST: torch.ones(4, 256)}, "differ in rank"),
        ({}, {FIRST: torch.full((5, 256), torch.nan)}, "not finite"),
        ({}, {"base_model.model.lm_head.weight": torch.ones(2, 2)}, "lm_head.weight is not"),
        (
            {},
            {"x.lora_A.weight": torch.ones(2, 2), "x.lora_B.weight": torch.ones(2, 2)},
            "updates x",
        ),
    ],
)
def test_an_adapter_that_cannot_be_obeyed_is_named(llama, tmp_path, settings, edit, message):
    (tmp_path / "adapter_config.json").write_bytes((llama[0] / "adapter_config.json").read_bytes())
    edit_json(tmp_path / "adapter_config.json", **settings)
    tensors = load_file(llama[0] / "adapter_model.safetensors") | edit
    save_file(
        {k: v for k, v in tensors.items() if v is not None}, tmp_path / "adapter_model.safetensors"
    )
    with pytest.raises(bitlens.Error, match=message):
        load_case(LLAMA, lora=tmp_path)

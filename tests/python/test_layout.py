"""The package's module paths, and components that follow the engine's names."""

import importlib
import pickle
from functools import reduce
from types import SimpleNamespace

import pytest
import torch

import bitlens
from bitlens.activations.hooks import HookPoint
from bitlens.harvesting import Ledger
from bitlens.lens.components import CurrentWeights, build_tree
from cases import load_case

# Each module of version 0.1, with what it defined.
RELEASED = {
    "batch": "Floats as_floats as_token_ids as_activation call_readers call_hooks Batch",
    "cache": "Positions select_positions recording_hooks Cache wrap_cache",
    "cluster": "ATTEMPTS HarvestWorker compute_on_cluster hand_out",
    "components": "Component Norm Attention Mlp Block Embed PosEmbed Unembed build_tree",
    "config": "ACTIVATION_NAMES FAMILIES_WITHOUT_BOS Config describe",
    "generation": "Sampling Generation",
    "harvesting": "MANIFEST FORMAT_VERSION Harvest harvest check_recipe describe_settings "
    "lines_of locked_folder write_whole Ledger",
    "hooks": "HookFunction Selector NamesFilter HookList UnknownHookError "
    "refuse_backward Attachment HookPoint HookRegistry",
    "inert_module": "InertModule",
    "matrix": "QuantizedMatrix TensorFile",
    "model": "ReturnType Output load _load_again Model",
    "model_hooks": "ModelHooks",
    "model_text": "Text Tokens Side texts_in as_batch ModelText",
    "model_weights": "OutputTransform ModelWeights",
    "names": "IN_ATTENTION IN_MLP SYNONYMS BRIDGE_NAMES OUTER_BRIDGE_NAMES full_name "
    "without_alias layer_of position_axis",
    "options": "Math Choice TORCH_DTYPES choose dtype_name Source lasting_name resolve",
    "patched_runs": "HEAD_INPUTS Patch Step by_position resid_pre PatchedRuns as_number",
    "patching": "Metric By AXES FLAGS Sweep sweep ends_in_padding list_patches",
    "plots": "heat_map",
    "shards": "Window Shard Recipe origins",
    "tokenizer": "Tokenizer",
    "weights": "ROWS_AT_ONCE Processing centred Weights",
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_module_keeps_its_path_and_names(name):
    module = importlib.import_module(f"bitlens.{name}")
    assert module is getattr(bitlens, name)
    assert not set(RELEASED[name].split()) - set(vars(module))


def test_hook_points_and_the_registry_keep_their_released_signatures():
    model = load_case("models/llama-mlx-4bit")
    name, seen = "blocks.0.hook_resid_pre", []
    for point in HookPoint(name, model.registry), HookPoint(name=name, registry=model.registry):
        point.add_hook(lambda _, hook: seen.append(hook))
    del point
    model("a cat")
    assert seen == [model.hook_dict[name]] * 2
    model.registry.attached = []
    model("a cat")
    assert len(seen) == 2 and not model.hook_dict[name].fwd_hooks


def test_a_ledger_keeps_its_released_signature(tmp_path):
    Ledger(tmp_path, {"hooks": [], "window": 8}).finish()
    with pytest.raises(bitlens.Error, match="other window"):
        Ledger(folder=tmp_path, settings={"hooks": [], "window": 9})


def test_a_released_pickle_loads():
    model = load_case("models/llama-mlx-4bit")
    model.enable_compatibility_mode()
    load, (source, state) = model.__reduce__()
    del state["fingerprint"]
    # Protocol 0 spells each class's path as a line of text.
    pickled = pickle.dumps((load, source, state), protocol=0)
    pickled = pickled.replace(b"bitlens.loading.", b"bitlens.").replace(
        b"bitlens.lens.", b"bitlens."
    )
    assert b"bitlens.options\nSource" in pickled and b"bitlens.weights\nProcessing" in pickled
    load, source, state = pickle.loads(pickled)
    assert torch.equal(load(source, state)("a cat"), model("a cat"))


@pytest.mark.parametrize("case", ["families/jamba", "families/gemma4-moe"])
def test_every_module_and_hook_point_is_a_component(case):
    model = load_case(case)

    def find(name):
        _, layer, *path = name.split(".")
        return reduce(getattr, path, model.blocks[int(layer)])

    for name, point in model.hook_dict.items():
        assert not name.startswith("blocks.") or find(name) is point
    for name in model.weights.modules:
        if name.startswith("blocks."):
            assert torch.equal(find(name).weight.flatten(), model.weights.stored(name).flatten())


def test_a_block_that_python_never_heard_of_has_its_bias():
    model = load_case("models/gpt2-bnb-nf4")
    modules = {
        name.replace(".attn.o", ".toy.back").replace(".attn.", ".toy."): module
        for name, module in model.weights.modules.items()
    }
    weights = SimpleNamespace(
        modules={
            name: SimpleNamespace(name=name, kind=m.kind, rows=m.rows, columns=m.columns)
            for name, m in modules.items()
        },
        writer_bias=lambda name: model.weights.writer_bias(modules[name].name),
    )
    block = build_tree(CurrentWeights(weights), {"blocks.1.toy.hook_z": model.hook_embed}).blocks[1]
    assert block.toy.hook_z is model.hook_embed
    assert block.mixer_bias.any() and torch.equal(block.mixer_bias, model.blocks[1].attn.b_O)

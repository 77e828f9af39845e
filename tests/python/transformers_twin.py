"""transformers' model with the decoded weights of a checkpoint."""

import torch
import transformers

import bitlens


def transformers_twin(path):
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    if path.suffix == ".gguf":
        load = transformers.AutoModelForCausalLM.from_pretrained
        return load(path.parent, gguf_file=path.name, **options).eval()
    config = transformers.AutoConfig.from_pretrained(path)
    sees = hasattr(config, "vision_config") and config.vision_config is not None
    kind = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    if not getattr(config, "quantization_config", None) and not hasattr(config, "quantization"):
        return kind.from_pretrained(path, **options).eval()

    vars(config).pop("quantization_config", None)
    twin, file = kind.from_config(config, **options), bitlens.TensorFile(path)
    for tensor in file.tensors():
        values = file.matrix(tensor.name).decode()
        module = twin.get_submodule(tensor.name.rpartition(".")[0])
        is_conv1d = isinstance(module, transformers.pytorch_utils.Conv1D) and values.ndim == 2
        twin.get_parameter(tensor.name).data.copy_(values.T if is_conv1d else values)
    return twin.eval()


def decoder_layers(twin):
    decoder = twin.get_decoder()
    return decoder.h if hasattr(decoder, "h") else decoder.layers


def gradients_into(layers, run):
    """The gradient of what `run` gives, at the residual that enters each of the layers."""
    inputs = []

    def keep(layer, args, kwargs):
        inputs.append((args[0] if args else kwargs["hidden_states"]).clone())
        return (
            ((inputs[-1], *args[1:]), kwargs)
            if args
            else ((), kwargs | {"hidden_states": inputs[-1]})
        )

    for layer in layers:
        layer.register_forward_pre_hook(keep, with_kwargs=True)
    return torch.autograd.grad(run(), inputs)

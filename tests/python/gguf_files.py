"""Small GGUF files, written by the format's own package."""

import gguf


def write_gguf(path, architecture, keys, tensors):
    """`keys` lack the architecture's prefix, and `tensors` have transformers' names."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        add = writer.add_uint32 if isinstance(value, int) else writer.add_float32
        add(f"{architecture}.{key}", value)
    [kind] = (kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, keys["block_count"])
    for name, tensor in tensors.items():
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

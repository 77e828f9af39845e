"""--device, the shaders as Metal, and the GPU benchmark."""

import os
import re
import subprocess
from array import array
from pathlib import Path

import pytest
from support import BINARY, MIXED

BUILD = Path(BINARY).parent
SHADERS = sorted(BUILD.glob("src/backends/vulkan/shaders/*.inc"))
EXECUTION_MODE, DECORATE, NO_CONTRACTION = 16, 71, 42


def instructions(words):
    """Each SPIR-V instruction's opcode and operands."""
    place = 5
    while place < len(words):
        yield words[place] & 0xFFFF, list(words[place + 1 : place + (words[place] >> 16)])
        place += words[place] >> 16


def logits(device, tmp_path, **environment):
    command = [
        BINARY,
        "logits",
        MIXED,
        "--tokens",
        "1,2,3",
        "-o",
        tmp_path / "out.npy",
        "--device",
        device,
    ]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize(
    ("device", "environment"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": "-1"}),
        ("vulkan", {"VK_ICD_FILENAMES": "absent.json", "VK_DRIVER_FILES": "absent.json"}),
        ("vulkan", {"BITLENS_VULKAN_DEVICE": "99"}),
        ("vulkan:99", {}),
    ],
)
def test_an_absent_device_is_an_error_and_the_cpu_still_runs(device, environment, tmp_path):
    done = logits(device, tmp_path, **environment)
    assert (
        done.returncode == 1 and f'error: the device "{device}" is not available: ' in done.stderr
    )
    assert not (tmp_path / "out.npy").exists()
    assert logits("cpu", tmp_path, **environment).returncode == 0


@pytest.mark.skipif(not SHADERS, reason="built without Vulkan")
def test_the_validation_layers_load_and_find_nothing(tmp_path):
    layers = {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LOADER_DEBUG": "layer"}
    done = logits("vulkan", tmp_path, **layers)
    assert done.returncode == 0 and "libVkLayer_khronos_validation" in done.stderr
    assert not re.search("Validation (Error|Warning)", done.stdout + done.stderr)


@pytest.mark.parametrize("shader", SHADERS, ids=lambda path: path.stem)
def test_a_shader_translates_to_metal_and_keeps_infinities(shader, tmp_path):
    words = array("I", (int(word, 16) for word in re.findall(r"0x\w+", shader.read_text())))
    (tmp_path / "shader.spv").write_bytes(words)
    command = ["spirv-cross", tmp_path / "shader.spv", "--msl", "--msl-version", "30000"]
    metal = subprocess.check_output(command, text=True)
    assert "kernel void main0" in metal
    operations = list(instructions(words))
    assert [4461, 32] in (operands[1:] for code, operands in operations if code == EXECUTION_MODE)
    if shader.stem == "decode_rows":  # Its sum and its product must each be rounded.
        assert sum(code == DECORATE and rest[1] == NO_CONTRACTION for code, rest in operations) == 2
        assert "fma(" not in metal[metal.index("kernel void main0") :]
    assert not re.search(r"\bdouble\b|unknown", metal)


@pytest.mark.skipif(not SHADERS, reason="built without Vulkan")
def test_the_gpu_benchmark_has_a_row_for_each_format_and_dtype():
    command = [BUILD / "bench/bitlens_gpu_bench", "vulkan", "--tiny"]
    table = subprocess.check_output(command, text=True, timeout=600)
    assert len(re.findall(r"\| (f32|bf16|f16) (\| [\d.]+[%x]? ){7}\|", table)) == 18

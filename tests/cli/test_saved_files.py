"""Files as people save them give the clean result."""

import json
import subprocess

import pytest
from support import BINARY, DENSE, bitlens, copy_model, edit_json, error_of

GREEDY = ["-n", 8, "--temperature", 0]
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"]


def save_as(path, text, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    path.write_bytes((mark + text).encode(encoding))
    return path


def reply_of(model):
    return bitlens("run", model, "-p", "Hello", *GREEDY).stdout


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_models_text_files(model, encoding):
    template = json.loads((model / "tokenizer_config.json").read_text())["chat_template"]
    (model / "chat_template.jinja").write_text(template)
    for file in [*model.glob("*.json"), model / "chat_template.jinja"]:
        save_as(file, file.read_text().replace("\n", "\r\n"), encoding)
    assert reply_of(model) == reply_of(DENSE)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_prompt(tmp_path, encoding):
    text = "café 你好 😀"
    file = save_as(tmp_path / "prompt.txt", text, encoding)
    assert (
        bitlens("tokenize", DENSE, "--file", file).stdout == bitlens("tokenize", DENSE, text).stdout
    )
    with save_as(file, "Hello\r\n", encoding).open("rb") as piped:
        assert bitlens("run", DENSE, *GREEDY, stdin=piped).stdout == reply_of(DENSE)


def test_what_is_not_text_is_named(tmp_path):
    file = tmp_path / "prompt.txt"
    file.write_bytes("café au lait".encode("latin-1"))
    assert "not UTF-8 text: no character at byte 3" in error_of("tokenize", DENSE, "--file", file)
    file.write_bytes("Hello there".encode("utf-16-le"))
    assert "no byte-order mark" in error_of("tokenize", DENSE, "--file", file)
    file.write_bytes("Hello there".encode("utf-16")[:-1])
    assert "invalid UTF-16 at byte 22" in error_of("tokenize", DENSE, "--file", file)


def test_infinity_matters_only_in_a_setting_that_is_read(model, tmp_path):
    limits = [-float("inf"), float("inf"), "Infinity and NaN"]
    edit_json(model / "config.json", time_step_limit=limits)
    edit_json(model / "tokenizer_config.json", model_max_length=float("nan"))
    assert reply_of(model) == reply_of(DENSE)
    bitlens("quantize", model, "nf4", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out/config.json").read_text())["time_step_limit"] == limits
    edit_json(model / "config.json", rms_norm_eps=float("inf"))
    assert '"rms_norm_eps": expected a number, found "Infinity"' in error_of("inspect", model)


def test_paths_with_accents_links_and_a_file_for_its_folder(tmp_path):
    blobs = copy_model(DENSE, tmp_path / "blobs")
    snapshot = tmp_path / "mon modèle"
    snapshot.mkdir()
    for number, file in enumerate(sorted(blobs.iterdir())):
        (snapshot / file.name).symlink_to(file.rename(blobs / str(number)))
    for name in (
        "",
        "config.json",
        "tokenizer.json",
        "model.safetensors.index.json",
        "model-00002-of-00004.safetensors",
    ):
        assert reply_of(snapshot / name) == reply_of(DENSE)
        assert (
            bitlens("tokenize", snapshot / name, "Hi").stdout
            == bitlens("tokenize", DENSE, "Hi").stdout
        )


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("qu", "quantize"),
        ("serve m --api", "--api-key"),
        ("run --dtype b", "bf16"),
        ("run --quantize n", "nf4"),
        ("run mod", ""),
    ],
)
def test_bash_completes(line, offered):
    script = f"""source <({BINARY} completion bash); COMP_WORDS=(bitlens {line})
        COMP_CWORD={len(line.split())}; _bitlens; echo ${{COMPREPLY[*]}}"""
    assert subprocess.check_output(["bash", "-c", script], text=True) == offered + "\n"

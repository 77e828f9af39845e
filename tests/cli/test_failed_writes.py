"""A full disk or a closed pipe ends every command with one message, and costs no file."""

import os
import resource

import pytest
from support import DENSE, ROOT, bitlens, error_of

TEXT = ROOT / "CONTRIBUTING.md"
COMPARE = ["compare", DENSE, DENSE, "--file", TEXT, "--no-overrides", "--sample", 8]
PRINTERS = [
    ["--help"],
    ["completion", "bash"],
    ["run", DENSE, "-p", "Hi", "--temperature", 0],
    ["inspect", DENSE],
    ["tokenize", DENSE, "Hi"],
    ["logits", DENSE, "--tokens", 1, "-o", "/dev/stdout"],
    ["perplexity", DENSE, "--file", TEXT],
    ["bench", DENSE, "-p", 2, "-n", 0, "-r", 1],
    COMPARE,
]


def name_of(arguments):
    return arguments[0]


@pytest.mark.parametrize("arguments", PRINTERS, ids=name_of)
def test_results_to_a_full_disk(arguments):
    with open("/dev/full", "wb") as output:
        assert "No space left" in error_of(*arguments, stdout=output)


@pytest.mark.parametrize("arguments", PRINTERS, ids=name_of)
def test_results_to_a_closed_pipe(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as output:
        message = bitlens(*arguments, stdout=output).stderr
    assert message == "stopped: the pipe for the output was closed\n"


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


@pytest.mark.parametrize(
    "arguments",
    [
        ["logits", DENSE, "--tokens", "1,2,3", "-o"],
        ["quantize", DENSE, "q8_0", "--force", "-o"],
        [*COMPARE, "--html"],
    ],
    ids=name_of,
)
def test_a_file_that_does_not_fit_leaves_the_old_one(tmp_path, arguments):
    output = tmp_path / "out.html"  # The only kind of file that compare replaces.
    output.write_text("old")
    result = bitlens(*arguments, output, status=1, preexec_fn=limit_file_size)
    assert f"error: cannot write {output}" in result.stderr
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"


@pytest.mark.parametrize("recipe", ["affine_4", "nf4"])
def test_a_folder_that_does_not_fit_leaves_nothing(tmp_path, recipe):
    arguments = ["quantize", DENSE, recipe, "-o", tmp_path / "out"]
    assert "cannot write" in error_of(*arguments, preexec_fn=limit_file_size)
    assert not list(tmp_path.iterdir())

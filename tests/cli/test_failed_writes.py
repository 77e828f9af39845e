"""A full disk or a closed pipe ends a command with one message. No failure or kill costs a file."""

import fcntl
import itertools
import os
import resource
import subprocess

import pytest
from support import DENSE, ROOT, TIMEOUT, bitlens, command, error_of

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


def with_fault(fault, *arguments):
    """Whether the binary succeeds with a fault in its system calls, as strace spells one."""
    tracer = ["strace", "-f", "-o", os.devnull, "-e", f"inject={fault}"]
    environment = os.environ | {"LSAN_OPTIONS": "detect_leaks=0"}  # It cannot run under a tracer.
    result = subprocess.run(
        [*tracer, *command(*arguments)], env=environment, capture_output=True, timeout=TIMEOUT
    )
    assert result.returncode in (0, -9), result.stderr
    return result.returncode == 0


def content(path):
    if path.is_file():
        return path.read_bytes()
    return {file.name: file.read_bytes() for file in path.glob("[!.]*")}


def leavings(folder):
    return list(folder.rglob(".bitlens-*"))


@pytest.mark.parametrize(
    ("old", "new", "calls"),
    [
        (["quantize", DENSE, "affine_8", "-f"], ["quantize", DENSE, "nf4", "-f"], calls)
        for calls in ("/^rename(at)?$", "renameat2", "/^unlink")
    ]
    + [
        (["quantize", DENSE, "q8_0", "-f"], ["quantize", DENSE, "q4_0", "-f"], "/^rename"),
        (["logits", DENSE, "--tokens", 1], ["logits", DENSE, "--tokens", 2], "/^rename"),
    ],
)
def test_a_kill_leaves_the_old_or_the_new_and_the_next_run_clears_up(tmp_path, old, new, calls):
    output = tmp_path / "out"
    bitlens(*new, "-o", output)
    after = content(output)
    has_seen_leavings = False
    for call in itertools.count(1):
        bitlens(*old, "-o", output)
        assert not leavings(tmp_path)
        before = content(output)
        if with_fault(f"{calls}:signal=KILL:when={call}", *new, "-o", output):
            break
        assert content(output) in (before, after)
        has_seen_leavings |= bool(leavings(tmp_path))
    assert has_seen_leavings and not leavings(tmp_path)
    assert content(output) == after != before


def test_a_live_writers_staging_is_left_alone(tmp_path):
    live = tmp_path / ".bitlens-00000001.tmp"
    live.mkdir()
    (tmp_path / ".bitlens-00000002.tmp").write_text("abandoned")
    descriptor = os.open(live, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    bitlens("quantize", DENSE, "nf4", "-o", tmp_path / "out")
    os.close(descriptor)
    assert leavings(tmp_path) == [live]


def test_writers_that_race_for_a_folder_leave_one_whole_model(tmp_path):
    output, wholes = tmp_path / "out", []
    for recipe in "nf4", "affine_8":
        bitlens("quantize", DENSE, recipe, "-f", "-o", output)
        wholes.append(content(output))
    writers = [
        subprocess.Popen(command("quantize", DENSE, recipe, "-f", "-o", output))
        for recipe in ["nf4", "affine_8"] * 2
    ]
    assert [writer.wait(TIMEOUT) for writer in writers] == [0] * 4
    assert content(output) in wholes and not leavings(tmp_path)


@pytest.mark.parametrize("can_swap", [True, False])
def test_a_replaced_folder_is_the_same_folder(tmp_path, can_swap):
    output = tmp_path / "out"
    bitlens("quantize", DENSE, "nf4", "-o", tmp_path / "expected")
    bitlens("quantize", DENSE, "affine_8", "-o", output)
    (output / "LICENSE").write_text("of the old model")
    output.chmod(0o750)
    before = output.stat()
    fault = "renameat2:error=EINVAL:when=" + ("9999" if can_swap else "1")
    assert with_fault(fault, "quantize", DENSE, "nf4", "-f", "-o", output)
    assert content(output) == content(tmp_path / "expected") and not leavings(tmp_path)
    assert (output.stat().st_ino, output.stat().st_mode) == (before.st_ino, before.st_mode)

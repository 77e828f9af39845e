"""The package as it is installed, and its tutorial."""

import importlib.metadata
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import bitlens
from bitlens.loading.options import resolve
from cases import ROOT, path_of


def test_the_command_comes_with_the_package():
    command = Path(sys.executable).with_name("bitlens")
    case = path_of("models/llama-mlx-4bit")
    printed = subprocess.check_output([command, "tokenize", case, "the cat"], text=True)
    assert [int(word) for word in printed.split()] == bitlens.load(case).tokenizer.encode("the cat")
    assert importlib.metadata.version("bitlens") == bitlens.__version__
    assert (Path(bitlens.__file__).parent / "py.typed").exists()


def test_the_tutorial_finds_the_name_movers(gpt2_folder, tmp_path):
    tutorial = runpy.run_path(ROOT / "examples/name_movers.py")
    findings = tutorial["investigate"](tmp_path)
    # The heads of the unquantized model, where the third is nearly tied with the fourth.
    assert findings.name_movers[:2] == [(9, 9), (9, 6)]
    assert findings.name_movers[2] in [(10, 0), (10, 10)]
    assert set(findings.negative_name_movers) == {(10, 7), (11, 10)}
    assert findings.query_patching[9, 9] > 0.1 > -0.1 > findings.query_patching[10, 7]
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_the_picture_tutorial_looks_at_each_shape(tmp_path):
    try:
        resolve("HuggingFaceTB/SmolVLM-256M-Instruct")
    except bitlens.Error as error:
        pytest.skip(f"SmolVLM cannot be fetched: {error}")
    findings = runpy.run_path(ROOT / "examples/where_it_looks.py")["investigate"](tmp_path)
    assert [finding.answer for finding in findings.values()] == ["red", "blue"]
    assert (findings["circle"].centre < 0.5).all() and (findings["square"].centre > 0.5).all()
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_the_gradient_tutorial_finds_the_greater_than_circuit(gpt2_folder, tmp_path):
    findings = runpy.run_path(ROOT / "examples/greater_than.py")["investigate"](tmp_path, ["war"])
    whole, kept, none = findings.scores
    assert whole > kept > 0.75 * whole and none < 0
    # The paper's circuit: these heads carry the year, and these MLPs compare.
    sources = {edge.source for edge in findings.circuit.edges()[:40]}
    assert {"a9.h1", "a8.h11", "a7.h10", "m8", "m9", "m10", "m11"} <= sources
    assert (tmp_path / "greater-than.png").exists()

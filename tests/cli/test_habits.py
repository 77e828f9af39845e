"""What users of llama.cpp and Ollama type."""

import json
import shutil
from pathlib import Path

import pytest
from support import DENSE, GGUF, bitlens, error_of

GREEDY = ("--temperature", 0, "-n", 12)


def test_a_text_follows_piped_input_and_p_warns_of_it() -> None:
    both = bitlens("run", DENSE, "Sum", "[it, up]", *GREEDY, input="Some notes\n")
    alone = bitlens("run", DENSE, "-p", "Some notes\n\nSum [it, up]", *GREEDY)
    assert both.stdout == alone.stdout and "warning" not in both.stderr + alone.stderr
    unread = bitlens("run", DENSE, "-p", "Hi", *GREEDY, input="Some notes\n")
    assert unread.stdout == bitlens("run", DENSE, "Hi", *GREEDY).stdout
    assert "warning: the piped input is not read" in unread.stderr


def test_run_holds_to_a_schema_and_stops(tmp_path: Path) -> None:
    (tmp_path / "schema.json").write_text('{"enum": ["yes or no"]}')
    for how in ([], ["--raw"]):
        assert (
            json.loads(
                bitlens("run", DENSE, "Hi", "--schema", tmp_path / "schema.json", *how).stdout
            )
            == "yes or no"
        )
        stopped = bitlens(
            "run", DENSE, "Hi", "--schema", '{"const": "yes or no"}', "--stop", " or", *how
        )
        assert stopped.stdout.strip() == '"yes'


def test_llama_cpps_flags_work() -> None:
    ours = bitlens(
        "run", DENSE, "-p", "-m", "--temperature", 0, "-c", 40, "--repetition-penalty", 2
    )
    theirs = bitlens(
        "run",
        "-p",
        "-m",
        "--temp",
        0,
        "-m",
        DENSE,
        "--ctx-size=40",
        "-n",
        -1,
        "--repeat-penalty",
        2,
    )
    assert theirs.stdout == ours.stdout
    assert "owner/name: HF_HUB_OFFLINE" in error_of("run", "-hf", "owner/name")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["run", DENSE, "-ngl", 99], "-ngl: a model runs on one device; use --device"),
        (["serve", DENSE, "-ctk", "q8_0"], "--kv-dtype"),
        (["run", DENSE, "--tempreature", 1], "did you mean --temperature?"),
        (["run", DENSE, "-seed", 1], "did you mean --seed?"),
        (["run", DENSE, "-hx"], "no option -hx"),
        (["run", "-m"], "-m: expected a model"),
        (["serv"], "did you mean serve?"),
        (["ls"], "did you mean list?"),
        (["-m", DENSE], "bitlens run MODEL"),
    ],
)
def test_a_near_miss_names_ours(words, advice: str) -> None:
    assert advice in error_of(*words, status=2)


def test_a_bare_command_is_the_help() -> None:
    assert bitlens().stdout == bitlens("--help").stdout


def test_list_and_rm_manage_the_cache(tmp_path: Path) -> None:
    repository = tmp_path / "hub/models--owner--tiny"
    for folder in ("blobs", "refs", f"snapshots/{'a' * 40}", f"snapshots/{'b' * 40}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    (repository / "refs/old").write_text("b" * 40)
    for commit, quant in [("a", "Q4_K_M"), ("a", "Q8_0"), ("b", "Q8_0")]:
        shutil.copyfile(GGUF, repository / "blobs" / quant)
        (repository / "snapshots" / (commit * 40) / f"tiny-{quant}.gguf").symlink_to(
            f"../../blobs/{quant}"
        )

    def names() -> list[str]:
        return [model["name"] for model in json.loads(bitlens("list", "--json").stdout)]

    assert names() == ["owner/tiny:Q4_K_M", "owner/tiny:Q8_0", "owner/tiny@old:Q8_0"]
    assert bitlens("pull", "owner/tiny@old:Q8_0").stdout.endswith("b/tiny-Q8_0.gguf\n")
    assert "frees 0 B" in bitlens("rm", "owner/tiny:Q8_0").stderr  # The old revision has it too.
    for part in "owner/tiny:", "https://huggingface.co/owner/tiny/tree/main":
        assert "expected" in error_of("rm", part)
    bitlens("rm", "owner/tiny@old")
    assert names() == ["owner/tiny:Q4_K_M"] and [
        blob.name for blob in (repository / "blobs").iterdir()
    ] == ["Q4_K_M"]
    assert "only the cache's files" in error_of("rm", GGUF)
    bitlens("rm", "owner/tiny")
    assert not repository.exists() and "not in the cache" in error_of("rm", "owner/tiny")

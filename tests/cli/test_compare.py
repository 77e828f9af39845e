import json
import math
from html.parser import HTMLParser

import pytest
from support import DENSE, MIXED, bitlens, copy_model, error_of, read_npy

TEXT = "The <script>alert(1)</script> cat & the dog sat on the mat, twice. " * 3
EXACT = ["--dtype", "f32", "--math", "exact"]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


def compare(other, text, *flags):
    return json.loads(bitlens("compare", DENSE, other, "--file", text, "--json", *flags).stdout)


def negate_rows(model, name, first, count):
    """Of a BF16 matrix, in place."""
    shard = (
        model / json.loads((model / "model.safetensors.index.json").read_text())["weight_map"][name]
    )
    data = bytearray(shard.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    entry = json.loads(data[8:start])[name]
    row_bytes = 2 * entry["shape"][1]
    start += entry["data_offsets"][0] + first * row_bytes
    for place in range(start + 1, start + count * row_bytes, 2):
        data[place] ^= 0x80
    shard.write_bytes(data)


def test_the_summary_is_what_the_logits_give(tmp_path, text):
    tokens = [int(word) for word in bitlens("tokenize", DENSE, TEXT, "--plain").stdout.split()]

    def logprobs(*flags):
        bitlens(
            "logits",
            DENSE,
            "--tokens",
            ",".join(map(str, tokens[:-1])),
            "-o",
            tmp_path / "l.npy",
            *flags,
        )
        rows = read_npy(tmp_path / "l.npy")
        normalizers = [math.log(sum(map(math.exp, row))) for row in rows]
        return [
            [logit - total for logit in row] for row, total in zip(rows, normalizers, strict=True)
        ]

    pairs = list(zip(logprobs(), logprobs("--quantize", "q4_0"), strict=True))
    divergences = [sum(math.exp(a) * (a - b) for a, b in zip(p, q, strict=True)) for p, q in pairs]
    agreements = [p.index(max(p)) == q.index(max(q)) for p, q in pairs]
    found = compare(DENSE, text, "--quantize", "q4_0", "--no-overrides")
    assert found["kl_divergence"] == pytest.approx(sum(divergences) / len(pairs), rel=1e-4)
    assert found["places"][0]["kl_divergence"] == pytest.approx(max(divergences[1:]), rel=1e-4)
    place = found["places"][0]
    p, q = pairs[divergences.index(max(divergences[1:]))]
    choices = [p.index(max(p)), q.index(max(q))]
    for row, key in (p, "reference_probabilities"), (q, "other_probabilities"):
        assert place[key] == pytest.approx([math.exp(row[token]) for token in choices], rel=1e-3)
    tensors = json.loads(bitlens("inspect", DENSE, "--json").stdout)["tensors"]
    stored = sum(tensor["bytes"] for tensor in tensors)
    # In memory, the rows of so small a model are padded.
    assert found["other_bytes"] < 0.5 * stored
    assert stored <= found["reference_bytes"] < 1.1 * stored
    assert found["top1_agreement"] == sum(agreements) / len(pairs)
    scored = bitlens("perplexity", DENSE, "--file", text, "--json", "--quantize", "q4_0")
    assert found["perplexity"]["other"] == pytest.approx(json.loads(scored.stdout)["perplexity"])


def test_a_model_differs_from_itself_only_by_its_dtype(text):
    same = compare(DENSE, text)
    assert (same["kl_divergence"], same["top1_agreement"], same["overrides"]) == (0, 1, {})
    assert {row["error"] for kind in ("layers", "projections", "heads") for row in same[kind]} == {
        0
    }
    assert 0 < compare(DENSE, text, *EXACT, "--other-dtype", "bf16")["layers"][0]["error"] < 0.05


def test_a_damaged_head_is_found_alone(model, text):
    negate_rows(model, "model.layers.0.self_attn.q_proj.weight", 32, 16)
    found = compare(model, text)
    assert [row["name"] for row in found["projections"] if row["error"] > 0] == ["blocks.0.attn.q"]
    assert [(row["layer"], row["head"]) for row in found["heads"] if row["error"] > 0] == [(0, 2)]
    assert [
        (row["layer"], row["error"] > 0, row["accumulated_error"] > 0) for row in found["layers"]
    ] == [(0, True, True), (1, False, True)]


def test_a_tensor_alone_accounts_for_all_of_its_divergence(text):
    found = compare(
        DENSE, text, *EXACT, "--window", 64, "--quantize", "affine_4,*=dense,blocks.1.mlp.out=3"
    )
    [tensor] = found["tensors"]
    assert tensor["name"] == "blocks.1.mlp.out"
    assert tensor["kl_divergence"] == pytest.approx(found["kl_divergence"], rel=0.1)


@pytest.mark.parametrize("recipe", ["affine_3", "q4_0", "nf4"])
def test_quantize_takes_the_overrides_and_they_help(tmp_path, text, recipe):
    def size(model):
        return sum(
            tensor["bytes"]
            for tensor in json.loads(bitlens("inspect", model, "--json").stdout)["tensors"]
        )

    bitlens("quantize", DENSE, recipe, "-o", tmp_path / "plain")
    before = compare(tmp_path / "plain", text, "--budget", 0.025)
    (tmp_path / "found.json").write_text(json.dumps(before))
    bitlens(
        "quantize", DENSE, recipe, "--overrides", tmp_path / "found.json", "-o", tmp_path / "better"
    )
    assert 12_500 < size(tmp_path / "better") - size(tmp_path / "plain") <= 25_000
    assert (
        compare(tmp_path / "better", text, "--no-overrides")["kl_divergence"]
        < 0.8 * before["kl_divergence"]
    )


def test_the_page_is_self_contained_and_escaped(tmp_path, text):
    other = copy_model(DENSE, tmp_path / "<img src=x>")
    table = bitlens(
        "compare",
        DENSE,
        other,
        "--quantize",
        "q4_0",
        "--file",
        text,
        "--html",
        tmp_path / "page.html",
    ).stdout
    assert "Error by head" in table and "--override " in table
    tags, words = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = words.append
    parser.feed((tmp_path / "page.html").read_text())
    assert not tags & {"script", "img", "link", "src", "href"} and "td" in tags
    assert any("<img src=x>" in word for word in words)
    assert any(word.startswith('"') and "<" in word for word in words)


def test_two_different_models_are_refused(text):
    assert "not checkpoints of one model" in error_of("compare", DENSE, MIXED, "--file", text)


def test_the_page_does_not_replace_the_text(text):
    assert "not a page" in error_of("compare", DENSE, DENSE, "--file", text, "--html", text)

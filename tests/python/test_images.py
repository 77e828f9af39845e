"""Pictures: their pixels beside Pillow's, and prompts, hooks and sweeps with them."""

import io
import json
import struct
import zlib

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch

import bitlens
from bitlens.images.pictures import as_image
from cases import FIXTURES, assert_close, copy_case, edit_json, load_case, pinned

PICTURES = [FIXTURES / "images/wide.png", FIXTURES / "images/tall.png"]


@pytest.fixture(params=["images/gemma3", "images/qwen3-vl"])
def case(request):
    return request.param


def text_of(case):
    return json.loads((FIXTURES / case / "case.json").read_text())["prompt"]


def noise(height, width, channels=3, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)
    return PIL.Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [("png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")]
    + [("png", "P", {"transparency": 3}), ("png", "L", {"transparency": 90})]
    + [("jpg", mode, {}) for mode in ("L", "RGB", "CMYK")]
    + [("jpg", "RGB", {"progressive": True, "subsampling": 0})],
)
def test_a_file_has_the_pixels_that_pillow_reads(tmp_path, suffix, mode, options):
    picture = noise(23, 37, 4)
    if mode == "I;16":
        picture = PIL.Image.fromarray(np.asarray(picture).view(np.uint16)[..., 0].copy())
    (picture.convert("RGB") if mode == "P" else picture).convert(mode).save(
        file := tmp_path / f"a.{suffix}", **options
    )
    assert np.array_equal(as_image(file).pixels, as_image(PIL.Image.open(file)).pixels)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright(tmp_path, suffix, orientation):
    exif = PIL.Image.Exif()
    exif[0x112] = orientation
    noise(5, 8).save(file := tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(as_image(file).pixels, PIL.ImageOps.exif_transpose(PIL.Image.open(file)))


def test_what_is_no_picture_is_refused(tmp_path):
    noise(2, 2).save(buffer := io.BytesIO(), "png")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + buffer.getvalue()[24:29]
    huge = buffer.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(huge + buffer.getvalue()[33:])
    noise(2, 2).save(tmp_path / "a.png", "webp")
    for name, words in {"huge.png": "20000", "a.png": "WebP", "absent.png": "absent.png"}.items():
        with pytest.raises(bitlens.Error, match=words):
            as_image(tmp_path / name)
    with pytest.raises(ValueError, match="float32"):
        as_image(torch.zeros(4, 4, 3))


@pytest.mark.parametrize("resample", [1, 2, 3])
def test_resizing_gives_pillows_pixels(tmp_path, resample):
    folder = copy_case("images/gemma3", tmp_path / "case")
    edit_json(
        folder / "preprocessor_config.json", resample=resample, do_normalize=False, do_rescale=False
    )
    model = bitlens.load(folder, dtype="f32")
    sizes = [(1, 1), (24, 24), (24, 90), (300, 7), (200, 30), (200, 130), (11, 17), (5, 400)]
    sizes += np.random.default_rng(0).integers(1, 120, (12, 2)).tolist()
    pictures = [noise(*size) for size in sizes]
    name = "vision.hook_pixels"
    _, cache = model.run_with_cache(
        model.vision.marker() * len(sizes), images=pictures, names_filter=name
    )
    found = cache[name].view(-1, 6, 6, 3, 4, 4).permute(0, 1, 4, 2, 5, 3).reshape(-1, 24, 24, 3)
    for own, picture in zip(found, pictures, strict=True):
        assert np.array_equal(own, picture.resize((24, 24), resample)), picture.size


def test_every_form_of_a_picture_and_of_a_prompt_gives_the_same_logits(case):
    model, (tokens, expected) = load_case(case), pinned(case)
    logits = model(text_of(case), images=PICTURES)
    assert_close(logits, expected)
    opened = [PIL.Image.open(path) for path in PICTURES]
    for images in opened, [np.array(opened[0]), torch.tensor(np.array(opened[1]))]:
        assert torch.equal(model(tokens, images=images), logits)
    prompt = model.vision.prompt(text_of(case), PICTURES)
    residual = model(prompt, stop_at_layer=1)
    assert torch.equal(model(residual, start_at_layer=1, tokens=prompt), logits)


def test_a_sequence_does_not_depend_on_its_neighbours(case):
    model = load_case(case)
    texts, images = [text_of(case), model.vision.chat("What?")], [PICTURES, PICTURES[1:]]
    together = model(texts, images=images)
    options = {"do_sample": False, "stop_at_eos": False, "return_type": "tokens"}
    replies = model.generate(texts, images=images, **options)
    for row, (text, own) in enumerate(zip(texts, images, strict=True)):
        alone = model(text, images=own)[0]
        assert torch.equal(together[row, -len(alone) :], alone)
        again = model.generate(text, images=own, use_past_kv_cache=False, **options)
        assert torch.equal(replies[row, -10:], again[0, -10:])


def test_split_inputs_work_in_the_tower(case):
    model = load_case(case)
    prompt = model.vision.prompt(text_of(case), PICTURES)
    model.set_use_split_qkv_input(True)
    names = ["vision.blocks.1.hook_v_input", "vision.blocks.1.attn.hook_v"]
    logits, plain = model.run_with_cache(prompt, names_filter=names)
    assert_close(logits, pinned(case)[1])

    def silence_head(activation, hook):
        assert hook.layer() == 1
        activation[:, :, 0] = 0

    with model.hooks([(names[0], silence_head)]):
        _, edited = model.run_with_cache(prompt, names_filter=names[1])
    assert torch.equal(edited[names[1]][:, :, 1], plain[names[1]][:, :, 1])
    assert not torch.equal(edited[names[1]][:, :, 0], plain[names[1]][:, :, 0])


@pytest.mark.parametrize(
    ("activation", "by", "name"),
    [
        ("resid_pre", "position", "blocks.{}.hook_resid_pre"),
        ("vision.z", "head", "vision.blocks.{}.attn.hook_z"),
    ],
)
def test_a_sweep_matches_patching_by_hand(case, activation, by, name):
    model = load_case(case)
    text = f"{model.vision.marker()} is"
    corrupted, clean = (model.vision.prompt(text, noise(24, 24, seed=seed)) for seed in (1, 2))

    def metric(logits):
        return logits[0, -1, 20]

    found = bitlens.sweep(model, corrupted, clean, metric, activation, by, progress=False).values
    _, cache = model.run_with_cache(clean, names_filter=[name.format(0), name.format(1)])
    for layer, place in np.ndindex(found.shape):
        part = (slice(None), place) if by == "position" else (slice(None), slice(None), place)

        def patch(values, hook, part=part):
            values[part] = cache[hook.name][part]

        logits = model.run_with_hooks(corrupted, fwd_hooks=[(name.format(layer), patch)])
        assert found[layer, place] == metric(logits)
    assert len(found.unique()) > 2


def test_tokens_know_their_places_and_are_drawn_there(tmp_path):
    model = load_case("images/qwen3-vl")
    prompt = model.vision.prompt(f"a{model.vision.marker()}", noise(16, 32))
    assert prompt.image_of.tolist() == [[-1, -1] + [0] * 8 + [-1]]
    assert prompt.boxes[0, 2 + 6].tolist() == [0.5, 0.5, 0.75, 1]
    assert prompt.boxes[0, 0].isnan().all()
    for values, shape in (torch.arange(11), (2, 4)), (torch.arange(32)[None], (4, 8)):
        drawn = prompt.draw(values, tmp_path / "a.png").axes[1].images[-1].get_array()
        assert drawn.shape == shape and drawn[1, 0] - drawn[0, 0] == shape[1]
    with pytest.raises(ValueError, match="found .3."):
        prompt.draw(torch.zeros(3))


def test_boxes_keep_their_coordinates(tmp_path):
    folder = copy_case("images/qwen3-vl", tmp_path / "case")
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    for number, spelling in enumerate(["<box>", "</box>", "<0>", "<1000>"]):
        added.append({"id": 264 + number, "content": spelling, "special": True})
    edit_json(folder / "tokenizer.json", added_tokens=added)
    tokenizer = bitlens.load(folder).tokenizer
    tokens = tokenizer.encode("<box><0><1000></box><eos>")
    assert tokenizer.decode(tokens, skip_special_tokens=True) == "<box><0><1000></box>"

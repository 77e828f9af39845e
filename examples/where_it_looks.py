"""Draws where SmolVLM looks as it answers two questions about one picture.

Usage: python examples/where_it_looks.py FOLDER
"""

import sys
from pathlib import Path
from typing import NamedTuple

import PIL.Image
import PIL.ImageDraw
import torch
from torch import Tensor

import bitlens


class Finding(NamedTuple):
    """An answer, and where the attention behind it went."""

    answer: str
    centre: Tensor  # Its x and y, from 0 to 1.


def draw_scene() -> PIL.Image.Image:
    """A red circle at the top left, and a blue square at the bottom right."""
    scene = PIL.Image.new("RGB", (512, 512), "white")
    pen = PIL.ImageDraw.Draw(scene)
    pen.ellipse((50, 60, 210, 220), fill="red")
    pen.rectangle((310, 300, 460, 450), fill="blue")
    return scene


def ask(model: bitlens.Model, shape: str) -> tuple[bitlens.ImagePrompt, str, Tensor]:
    """The prompt, the next word, and the `[pos]` attention of the token that gives that word."""
    text = model.vision.chat(f"What color is the {shape}?") + f" The {shape} is"
    prompt = model.vision.prompt(text, draw_scene())
    logits, cache = model.run_with_cache(
        prompt,
        names_filter=lambda name: name.endswith("hook_pattern"),
        pos_slice=-1,
        return_cache_object=False,
    )
    patterns = torch.cat([pattern[0, :, 0] for pattern in cache.values()])  # [layers · heads, pos]
    return prompt, model.to_string(logits[0, -1].argmax()).strip(), patterns.mean(dim=0)


def investigate(folder: Path) -> dict[str, Finding]:
    """Writes a drawing for each question."""
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    model = bitlens.load(name, quantize="q8_0", math="fast", image_tokens=64)
    runs = {shape: ask(model, shape) for shape in ("circle", "square")}
    # Some tokens draw attention whatever the question, so take what differs between the two.
    shared = torch.minimum(*(attention for _, _, attention in runs.values()))
    findings = {}
    for shape, (prompt, answer, attention) in runs.items():
        extra = attention - shared
        title = f"What color is the {shape}? The {shape} is {answer}"
        prompt.draw(extra, folder / f"{shape}.png", title=title, value_label="extra attention")
        is_picture = prompt.image_of[0] == 0
        centres = prompt.boxes[0, is_picture].view(-1, 2, 2).mean(dim=1)
        findings[shape] = Finding(answer, extra[is_picture] @ centres / extra[is_picture].sum())
    return findings


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.mkdir(parents=True, exist_ok=True)
    for subject, finding in investigate(output).items():
        x, y = finding.centre.tolist()
        print(f"The {subject} is {finding.answer}; attention centres on x = {x:.2f}, y = {y:.2f}.")

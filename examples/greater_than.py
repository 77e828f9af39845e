"""Finds and draws the circuit with which GPT-2 compares years, on 4-bit weights.

Usage: python greater_than.py [FOLDER]

See docs/gradients.md. The task is that of Hanna, Liu and Variengien, "How does GPT-2 compute
greater-than?" (2023).
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

import bitlens

TEMPLATE = "The {} lasted from the year {}{:02} to the year {}"
NOUNS = ["war", "reign", "journey", "dispute", "project", "marriage"]
YEARS = [(17, 32), (13, 52), (16, 42), (11, 67), (15, 23), (12, 81), (14, 58), (17, 76)]


@dataclass
class Findings:
    """The circuit, and the metric of the model, of the circuit, and of no edge at all."""

    circuit: bitlens.Circuit
    scores: tuple[float, float, float]


def make_batch(nouns: list[str]) -> tuple[list[str], list[str], Tensor]:
    """A corrupted prompt starts in the year 01, which every answer is greater than."""
    cases = [(noun, century, year) for noun in nouns for century, year in YEARS]
    clean = [TEMPLATE.format(noun, century, year, century) for noun, century, year in cases]
    corrupted = [TEMPLATE.format(noun, century, 1, century) for noun, century, _ in cases]
    return clean, corrupted, torch.tensor([year for _, _, year in cases])


def investigate(folder: Path, nouns: list[str] = NOUNS) -> Findings:
    """Scores all 32,491 edges, keeps the best 200, and draws the best 60."""
    model = bitlens.load("openai-community/gpt2", quantize="q4_0", dtype="f32")
    two_digits = [model.to_single_token(f"{year:02}") for year in range(100)]

    def probability_difference(logits: Tensor, years: Tensor) -> Tensor:
        """The probability of a later year, less that of any other."""
        probabilities = logits[:, -1].softmax(dim=-1)[:, two_digits]
        signs = torch.where(torch.arange(100) > years[:, None], 1, -1)
        return (signs * probabilities).sum(dim=-1)

    batches = [make_batch([noun]) for noun in nouns]
    graph = bitlens.attribute_edges(model, batches, probability_difference, logits="last")
    circuit = graph.top(200)
    whole, kept, none = (
        edges.evaluate(model, batches, probability_difference, logits="last")
        for edges in (graph, circuit, graph.top(0))
    )
    graph.top(60).draw(folder / "greater-than.png", "Greater-than in GPT-2, Q4_0")
    return Findings(circuit, (whole, kept, none))


if __name__ == "__main__":
    findings = investigate(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    print(
        "The model scores {:.2f}, the circuit {:.2f}, and no edge {:.2f}.".format(*findings.scores)
    )
    for edge in findings.circuit.edges()[:5]:
        print(f"{edge.source} -> {edge.destination}: {edge.score:.3f}")

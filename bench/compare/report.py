"""Turns the rounds into tables. A ratio is taken within each round, and then its median."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median

from .encoders import SENTENCES
from .experiments import DEPTH, FILES, PACKED_FORMATS, PEERS, REPLY_TYPES, STEPS
from .replies import DRAFT_SETTINGS
from .results import Results, Rounds
from .serving import CLIENTS

TITLES = {
    "qwen35-Q4_K_M": "Qwen3.5-2B, Q4_K_M",
    "gpt-oss-MXFP4": "gpt-oss, MXFP4",
    "moe-Q4_K_M": "Experts, Q4_K_M",
}
# A file's targets for prompts and for generation, where they are not 1.9 and 1.05.
TARGETS = {"qwen35-Q4_K_M": (1.4, 1.0), "gpt-oss-MXFP4": (1.4, 1.0)}
# Generation at this share of memory's bandwidth meets its target too.
FULL_PACE = 0.95
KINDS = ("chat", "code", "edit")

Row = list[str]


def best(rounds: Rounds, names: Iterable[str], figure: str) -> list[float]:
    """The highest figure of these contenders in each round."""
    lists = [rounds.get(name, {}).get(figure, []) for name in names]
    return [max(values) for values in zip_longest(*lists, fillvalue=0.0)]


@dataclass(frozen=True)
class Ratio:
    """Two figures of each round."""

    ours: list[float]
    theirs: list[float]

    def each(self) -> list[float]:
        """The ratio of each round."""
        return [own / other for own, other in zip(self.ours, self.theirs, strict=False)]

    def cell(self, least: float | None = None, most: float | None = None, digits: int = 2) -> str:
        """The median and its range, and any target that it misses."""
        if not (ratios := self.each()):
            return ""
        middle = median(ratios)
        text = f"**{middle:.{digits}f}**"
        if len(ratios) > 1:
            text += f" ({min(ratios):.2f}–{max(ratios):.2f})"
        if least is not None and middle < least:
            text += f", short of {least:g}"
        if most is not None and middle > most:
            text += f", above {most:g}"
        return text

    def speed(self) -> str:
        """Our own median."""
        return f"{median(self.ours):.4g}" if self.ours else ""


def over(rounds: Rounds, name: str, rivals: Iterable[str], figure: str, theirs: str = "") -> Ratio:
    """One contender's figure over its best rival's, which is named `theirs` if it differs."""
    return Ratio(best(rounds, [name], figure), best(rounds, rivals, theirs or figure))


def file_rows(results: Results) -> Iterator[Row]:
    """Prompts and plain generation, beside the best peer and the limits of memory."""
    yield ["File", "Prompt", "Over peers", "Generation", "Over peers", "Of bandwidth", "Of memory"]
    for name in FILES:
        if not (rounds := results.experiments.get(name)):
            continue
        prompt, generation = (over(rounds, "bitlens", PEERS, f) for f in ("prompt", "generation"))
        pace = median(over(rounds, "bitlens", ["bitlens"], "GB/s", "memory GB/s").each())
        memory = max(over(rounds, "bitlens", ["bitlens"], "peak MB", "allowed MB").each())
        for_prompt, for_generation = TARGETS.get(name, (1.9, 1.05))
        is_excused = name not in TARGETS and pace >= FULL_PACE
        yield [
            TITLES.get(name, name),
            *(prompt.speed(), prompt.cell(for_prompt)),
            *(generation.speed(), generation.cell(None if is_excused else for_generation)),
            *(f"{pace:.0%}", f"{memory:.0%}"),
        ]


def reply_rows(results: Results) -> Iterator[Row]:
    """Replies with guesses."""
    yield ["Guesses", "Over", *(kind.capitalize() for kind in KINDS)]
    for name in REPLY_TYPES:
        if not (rounds := results.experiments.get(f"replies-{name}")):
            continue
        plain = (
            over(rounds, "draft", PEERS, kind, "generation").cell(least)
            for kind, least in zip(KINDS, (1.4, 1.7, 3), strict=True)
        )
        yield [f"Draft model, {name}", "the peers, plain", *plain]
        drafting = (over(rounds, "draft", DRAFT_SETTINGS, kind).cell(1.25) for kind in KINDS)
        yield [f"Draft model, {name}", "llama.cpp, same draft", *drafting]
        yield [
            f"Default, {name}",
            "`--draft none`; for edits the peers",
            *(over(rounds, "default", ["no guesses"], kind).cell(0.98) for kind in KINDS[:2]),
            over(rounds, "default", PEERS, "edit", "generation").cell(2.7),
        ]


def other_rows(results: Results) -> Iterator[Row]:
    """Other formats, short steps, serving and the cache."""
    yield ["Work", "bitlens", "Over", "Ratio"]
    found = results.experiments
    for name in (*PACKED_FORMATS, "fp8"):
        experiment, rival = ("fp8", "Q8_0") if name == "fp8" else ("formats", "Q4_0")
        pace = over(found.get(experiment, {}), name, [rival], "GB/s")
        yield [f"Generation, {name.upper()} (GB/s)", pace.speed(), f"our {rival}", pace.cell(0.9)]
    limits = (1.15, 1.5) if results.conditions["vnni"] else (1.3, 2)
    for size, most in zip(STEPS, limits, strict=True):
        speeds = over(found.get("steps", {}), f"step {size}", ["step 1"], "generation")
        cost = Ratio([1e3 * size / x for x in speeds.ours], [1e3 / x for x in speeds.theirs])
        yield [f"A step of {size} tokens (ms)", cost.speed(), "one token", cost.cell(most=most)]
    adapted = over(found.get("adapter", {}), "adapted", ["base"], "generation")
    yield ["Generation with an adapter of rank 16", adapted.speed(), "none", adapted.cell(0.9)]
    served = over(found.get("serve", {}), "bitlens", PEERS, "generation")
    yield [f"Serving {CLIENTS} clients", served.speed(), "the peers' batches", served.cell(1.8)]
    deep = over(found.get("depth", {}), "q8_0", ["f16"], "generation")
    yield [f"Generation at depth {DEPTH:,}, q8_0 cache", deep.speed(), "f16 cache", deep.cell(1)]
    loss = over(found.get("perplexity", {}), "q8_0", ["f16"], "perplexity")
    yield ["Perplexity, q8_0 cache", loss.speed(), "f16 cache", loss.cell(most=1.005, digits=4)]


def encoder_rows(results: Results) -> Iterator[Row]:
    """A picture, and sentences to embed."""
    yield ["Work", "Seconds, Q8_0", "Over the faster peer", "Seconds, f32", "Over the Python peer"]
    titles = {
        "picture": "A picture to the first token",
        "embedding": f"Embedding {SENTENCES:,} sentences",
    }
    for name, title in titles.items():
        if rounds := results.experiments.get(name):
            small = over(rounds, "bitlens", ["llama.cpp", "Python"], "runs")
            wide = over(rounds, "bitlens f32", ["Python"], "runs")
            cells = [(f"{1 / median(ratio.ours):.3g}", ratio.cell(1.4)) for ratio in (small, wide)]
            yield [title, *cells[0], *cells[1]]


def baseline_rows(results: Results) -> Iterator[Row]:
    """Beside an earlier build."""
    yield ["File", "Prompt of 64 over the baseline", "Generation over the baseline"]
    for name, rounds in results.experiments.items():
        if name.startswith("baseline-"):
            ratios = (over(rounds, "bitlens", ["baseline"], f) for f in ("prompt", "generation"))
            yield [name.removeprefix("baseline-"), *(ratio.cell() for ratio in ratios)]


def markdown(results: Results) -> str:
    """The tables, with the rows that have been measured."""
    tables = []
    for make_rows in (reply_rows, file_rows, other_rows, encoder_rows, baseline_rows):
        heading, *rows = make_rows(results)
        if measured := [row for row in rows if any(cell.startswith("**") for cell in row)]:
            lines = [heading, ["---"] * len(heading), *measured]
            tables.append("".join(f"| {' | '.join(line)} |\n" for line in lines))
    return "\n".join(tables)

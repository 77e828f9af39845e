"""Turns the rounds of every experiment into a table and a chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .engines import Figures
from .experiments import (
    ALL_MODELS,
    AVX2_TYPES,
    DENSE_TYPES,
    GGUF_TYPES,
    GRID_TYPES,
    OTHER_TYPES,
    PEERS,
    SHORT_PROMPT_TYPES,
    SHORT_PROMPTS,
)

# Experiment, then contender, then round.
Results = dict[str, dict[str, list[Figures]]]


@dataclass(frozen=True)
class Row:
    """One contender's figure over the best of its rivals' in the same round."""

    title: str
    experiment: str
    figure: str
    target: float | None
    contender: str = "bitlens"
    rivals: tuple[str, ...] = PEERS
    rival_figure: str | None = None  # If it is not `figure`.
    lower_is_better: bool = False


def peer_rows() -> Iterator[Row]:
    """Beside ik_llama.cpp and llama.cpp."""
    for name in GGUF_TYPES:
        yield Row(f"Prompt of 512, {name}", name, "p512", 1.3)
    for name in GGUF_TYPES:
        yield Row(f"Generation, {name}", name, "n", 1.1)
    for name in SHORT_PROMPT_TYPES:
        for size in SHORT_PROMPTS:
            yield Row(f"Prompt of {size}, {name}", name, f"p{size}", 1.3)
    yield Row("Prompt at depth 4,096, Q4_0", "depth", "p512", 1.2)
    yield Row("Generation at depth 4,096, Q4_0", "depth", "n", 1.2)
    for name in (*DENSE_TYPES, *(f"avx2-{name}" for name in AVX2_TYPES)):
        label = name.replace("avx2-", "AVX2 only, ")
        yield Row(f"Prompt of 512, {label}", name, "p512", 1.0)
        yield Row(f"Generation, {label}", name, "n", 1.0)
    yield Row("Start to first token (s)", "start", "seconds", 1.0, lower_is_better=True)


def encoding_rows() -> Iterator[Row]:
    """Experts, and the encodings beyond the commonest."""
    yield Row("Prompt of 512, experts in Q4_K_M", "moe", "p512", 1.2)
    yield Row("Generation, experts in Q4_K_M", "moe", "n", 1.05)
    for title, figure in (("Prompt of 128", "p128"), ("Generation", "n")):
        for name in (*OTHER_TYPES, *GRID_TYPES):
            yield Row(f"{title}, {name}", name, figure, 1.0)
        for name in ("gptq", "awq"):
            for rival in ("mlx-4", "mlx-4-f16-head"):
                yield Row(f"{title}, {name.upper()}", "gptq", figure, 0.9, name, (rival,))


def format_rows() -> Iterator[Row]:
    """Beside our own GGUF speeds, and the formats' own tools."""
    for label, contender, rival, prompt_target, generation_target in (
        ("MLX 4-bit", "mlx-4", "Q4_0", 0.9, 0.9),
        ("MLX 8-bit", "mlx-8", "Q8_0", 0.9, 0.9),
        ("NF4", "nf4", "Q4_0", 0.55, 0.85),
        ("`--dtype bf16`", "bf16", "Q4_0", 0.97, 0.97),
        ("`--dtype f16`", "f16", "Q4_0", 0.97, 0.97),
    ):
        yield Row(f"Prompt, {label}", "formats", "p512", prompt_target, contender, (rival,))
        yield Row(f"Generation, {label}", "formats", "n", generation_target, contender, (rival,))
    yield Row("Generation, NF4 (GB/s)", "formats", "GB/s", None, "nf4", ("Q4_0",))
    yield Row("Prompt, MLX `mixed_4_8`", "formats", "p512", 0.95, "mlx-mixed", ("mlx-4",))
    yield Row(
        "Generation, MLX `mixed_4_8` (GB/s)", "formats", "GB/s", 0.95, "mlx-mixed", ("mlx-4",)
    )
    for dtype in ("bf16", "f16"):
        title = f"at depth 2,048, `--dtype {dtype}`"
        yield Row(f"Prompt of 128 {title}", "caches", "p128", 1.0, dtype, ("f32 cache",))
        yield Row(f"Generation {title}", "caches", "n", 1.0, dtype, ("f32 cache",))
    yield Row("Prompt of 4, MLX 4-bit", "mlx-lm", "p4", None, rivals=("mlx",))
    yield Row("Generation, MLX 4-bit", "mlx-lm", "n", None, rivals=("mlx",))
    yield Row("Prompt of 64, NF4", "transformers", "p64", 3.0, rivals=("transformers",))
    yield Row("Generation, NF4", "transformers", "n", 3.0, rivals=("transformers",))


def ceiling_rows() -> Iterator[Row]:
    """Beside what the machine can do, and the promise on memory."""
    own = ("bitlens",)
    for name in GGUF_TYPES:
        yield Row(f"Prompt, {name} (GMAC/s)", name, "GMAC/s", None, *own, own, "int8 GMAC/s")
    yield Row(
        "Prompt, `--math exact` (GMAC/s)",
        "formats",
        "GMAC/s",
        0.7,
        "exact",
        ("exact",),
        "f32 GMAC/s",
    )
    for name in GGUF_TYPES:
        yield Row(f"Generation, {name} (GB/s)", name, "GB/s", 0.9, *own, own, "memory GB/s")
    for name in (*GGUF_TYPES, *DENSE_TYPES):
        yield Row(f"Peak memory, {name} (MB)", name, "peak MB", 1.0, *own, own, "allowed MB", True)
    for name in ("mlx-4", "nf4"):
        yield Row(
            f"Peak memory, {name} (MB)",
            "formats",
            "peak MB",
            1.0,
            name,
            (name,),
            "allowed MB",
            True,
        )


def baseline_rows() -> Iterator[Row]:
    """Beside an earlier build."""
    for title, figure in (("Prompt of 64", "p64"), ("Generation", "n")):
        for name in ALL_MODELS:
            yield Row(f"{title}, {name}", f"baseline-{name}", figure, None, rivals=("baseline",))


def largest_memory_share(results: Results) -> str:
    """The run of any experiment that came closest to its allowance of memory."""
    share, name = max(
        (figures["peak MB"] / figures["allowed MB"], f"{experiment}, {contender}")
        for experiment, contenders in results.items()
        for contender, rounds in contenders.items()
        for figures in rounds
        if "peak MB" in figures
    )
    return f"The highest peak memory of any run was {share:.0%} of its allowance ({name}).\n"


def table_line(row: Row, results: Results) -> str:
    """A row as Markdown. Its ratio is above 1 where bitlens does better."""
    contenders = results.get(row.experiment)
    if not contenders:
        return f"| {row.title} | not measured | | | | |"
    own = [figures[row.figure] for figures in contenders[row.contender]]
    rivals = {
        name: [figures[row.rival_figure or row.figure] for figures in contenders[name]]
        for name in row.rivals
        if name in contenders
    }
    best = min if row.lower_is_better else max
    ratios = []
    for index, value in enumerate(own):
        rival = best(values[index] for values in rivals.values() if index < len(values))
        ratios.append(rival / value if row.lower_is_better else value / rival)

    name = best(rivals, key=lambda rival: median(rivals[rival]))
    against = f"{median(rivals[name]):.4g} ({row.rival_figure or name})"
    spread = f"{min(ratios):.2f}–{max(ratios):.2f}, {len(ratios)} rounds"
    target = "" if row.target is None else f"{row.target:g}"
    if row.target is not None and median(ratios) < row.target:
        target += ", short"
    cells = [row.title, f"{median(own):.4g}", against, f"**{median(ratios):.2f}**", spread, target]
    return f"| {' | '.join(cells)} |"


def markdown(results: Results) -> str:
    """The tables."""
    sections = {
        "Beside the peers": peer_rows(),
        "Other formats and types": format_rows(),
        "Experts and more encodings": encoding_rows(),
        "Beside the machine's limits": ceiling_rows(),
    }
    if any(name.startswith("baseline-") for name in results):
        sections["Beside an earlier build"] = baseline_rows()
    lines = []
    for heading, rows in sections.items():
        lines += [f"### {heading}", "", "| Work | bitlens | Against | Ratio | Range | Target |"]
        lines += ["|---|--:|--:|--:|---|---|", *(table_line(row, results) for row in rows), ""]
    return "\n".join([*lines, largest_memory_share(results)])


def draw_chart(results: Results, path: Path) -> None:
    """Bars of each engine's median speed on the GGUF files."""
    from matplotlib.figure import Figure

    files = [name for name in GGUF_TYPES if name in results]
    colours = {
        "bitlens": "#0b6bcb",
        "ik": "#c9ced6",
        "ik -rtr 1": "#8f98a6",
        "llama.cpp": "#565f6e",
    }
    chart = Figure(figsize=(10, 3.6), layout="constrained")
    panels = (("p512", "Prompt of 512"), ("n", "Generation"))
    for axes, (figure, title) in zip(chart.subplots(1, 2), panels, strict=True):
        for slot, (engine, colour) in enumerate(colours.items()):
            speeds = [median(run[figure] for run in results[name][engine]) for name in files]
            places = [index + 0.21 * (slot - 1.5) for index in range(len(files))]
            bars = axes.bar(places, speeds, 0.2, label=engine, color=colour)
            axes.bar_label(bars, fmt="%.0f", fontsize=8)
        axes.set_xticks(range(len(files)), files)
        axes.set(title=title, ylabel="tokens a second")
        axes.spines[["top", "right"]].set_visible(False)
    chart.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    chart.savefig(path, dpi=110)

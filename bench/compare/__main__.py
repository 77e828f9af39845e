"""Times bitlens beside its peers in interleaved rounds, and writes the tables and a chart."""

import argparse
import json
import os
import sys
from pathlib import Path

from .engines import Figures
from .experiments import PEERS, Experiment, Setup, all_experiments, beside_baseline
from .report import Results, draw_chart, markdown

# A peer that is below this share of the best peer at everything runs in the first round only.
OUTRUN = 0.9


def is_outrun(name: str, rounds: dict[str, list[Figures]]) -> bool:
    """Whether a peer's first round shows that it will never be the best one."""
    first = {peer: rounds[peer][0] for peer in PEERS if rounds.get(peer)}
    if name not in first or "n" not in first[name]:
        return False
    return all(
        speed < OUTRUN * max(figures[figure] for figures in first.values())
        for figure, speed in first[name].items()
        if figure != "p2"
    )


def run_round(experiment: Experiment, index: int, rounds: dict[str, list[Figures]]) -> None:
    """Adds one run of each contender. The order alternates, so that drift favours nobody."""
    for name in reversed(experiment) if index % 2 else experiment:
        if index > 0 and is_outrun(name, rounds):
            continue
        figures = experiment[name]()
        rounds.setdefault(name, []).append(figures)
        summary = ", ".join(f"{figure} {value:.4g}" for figure, value in figures.items())
        print(f"  {name}: {summary}", file=sys.stderr, flush=True)


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    parser.add_argument("--bitlens", type=Path, default=Path("build/release/bitlens"))
    parser.add_argument("--models", type=Path, required=True, help="the folder of models")
    for peer in ("ik", "llama-cpp"):
        parser.add_argument(f"--{peer}", type=Path, required=True, help="a folder with llama-bench")
        parser.add_argument(f"--{peer}-avx2", type=Path, help="the same, built for AVX2")
    parser.add_argument("--baseline", type=Path, help="an earlier bitlens, to time beside this one")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="*", metavar="EXPERIMENT", help="run just these")
    parser.add_argument("--out", type=Path, required=True, help="rounds already there are kept")
    return parser.parse_args()


def main() -> None:
    """Runs the rounds that are still missing, saving after each."""
    given = parse_arguments()
    peers = (given.ik, given.llama_cpp, given.ik_avx2, given.llama_cpp_avx2)
    setup = Setup(given.bitlens, given.models, given.threads, *peers)
    experiments = all_experiments(setup)
    if given.baseline:
        experiments |= beside_baseline(setup, given.baseline)
    given.out.mkdir(parents=True, exist_ok=True)
    saved = given.out / "rounds.json"
    results: Results = json.loads(saved.read_text()) if saved.exists() else {}

    for name in experiments if given.only is None else given.only:
        if name not in experiments:
            sys.exit(f"error: no experiment {name}; expected one of {', '.join(experiments)}")
        rounds = results.setdefault(name, {})
        for index in range(max(map(len, rounds.values()), default=0), given.rounds):
            print(f"{name}, round {index + 1}", file=sys.stderr, flush=True)
            run_round(experiments[name], index, rounds)
            saved.with_suffix(".new").write_text(json.dumps(results))
            saved.with_suffix(".new").replace(saved)

    (given.out / "tables.md").write_text(markdown(results))
    draw_chart(results, given.out / "performance.png")


if __name__ == "__main__":
    main()

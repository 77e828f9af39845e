"""Times bitlens beside its peers in interleaved rounds, and prints the tables."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from .chart import draw_chart
from .engines import Figures, Turn
from .experiments import PEERS, Experiment, Setup, all_experiments, beside_baseline
from .replies import DRAFT_SETTINGS
from .report import markdown
from .results import Results, Rounds, describe_cpu

# A figure that is below this share of its group's best in the first round is not measured again.
GROUPS = {PEERS: 0.9, tuple(DRAFT_SETTINGS): 1.0}


def outrun_figures(name: str, rounds: Rounds) -> frozenset[str]:
    """The figures at which the first round shows that a peer will not be the best one."""
    return frozenset(
        figure
        for group, share in GROUPS.items()
        if name in group
        for figure, values in rounds.get(name, {}).items()
        if values[0] < share * max(rounds[peer][figure][0] for peer in group if peer in rounds)
    )


def run_round(experiment: Experiment, index: int, rounds: Rounds) -> dict[str, Figures]:
    """One run of each contender. The order alternates, so that drift favours nobody."""
    found = {}
    for name in reversed(experiment) if index % 2 else experiment:
        outrun = outrun_figures(name, rounds)
        if outrun and outrun == rounds[name].keys():
            continue
        start = time.monotonic()
        found[name] = experiment[name](Turn(index, outrun))
        summary = ", ".join(f"{figure} {value:.4g}" for figure, value in found[name].items())
        print(f"  {name} ({time.monotonic() - start:.1f} s): {summary}", file=sys.stderr)
    return found


def parse_arguments() -> argparse.Namespace:
    """The command line. Paths are made absolute, as the programs run in other folders."""

    def path(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    add = parser.add_argument
    add("--bitlens", type=path, default="build/release/bitlens")
    add("--models", type=path, required=True, help="the folder of models")
    add("--prompts", type=path, required=True, help='JSON: lists of "chat", "code" and "edit"')
    for peer in ("ik", "llama-cpp"):
        add(f"--{peer}", type=path, required=True, help="the folder of its programs")
        add(f"--{peer}-version", required=True, help="for the record")
    add("--baseline", type=path, help="an earlier bitlens, to time beside this one")
    add("--threads", type=int, default=os.cpu_count())
    add("--rounds", type=int, default=5)
    add("--reply-tokens", type=int, default=32)
    add("--only", nargs="*", metavar="EXPERIMENT", help="run just these")
    add("--out", type=path, required=True, help="a folder; rounds already there are kept")
    return parser.parse_args()


def main() -> None:
    """Runs the rounds that are still missing, saving after each."""
    given = parse_arguments()
    programs = (given.bitlens, given.ik, given.llama_cpp)
    prompts = json.loads(given.prompts.read_text())
    setup = Setup(*programs, given.models, prompts, given.reply_tokens, given.threads, given.rounds)
    experiments = all_experiments(setup)
    if given.baseline:
        experiments |= beside_baseline(setup, given.baseline)
    names = list(experiments) if given.only is None else given.only
    if unknown := [name for name in names if name not in experiments]:
        raise ValueError(f"no experiment {unknown[0]}; expected one of {', '.join(experiments)}")

    given.out.mkdir(parents=True, exist_ok=True)
    versions = {"ik_llama.cpp": given.ik_version, "llama.cpp": given.llama_cpp_version}
    sizes = {"threads": given.threads, "reply tokens": given.reply_tokens}
    results = Results.resume(given.out / "performance.json", describe_cpu() | sizes | versions)
    for name in names:
        for index in range(results.rounds_done(name), given.rounds):
            print(f"{name}, round {index + 1}", file=sys.stderr)
            earlier = results.experiments.get(name, {})
            results.add_round(name, run_round(experiments[name], index, earlier))

    print(markdown(results), end="")
    draw_chart(results, given.out / "performance.png")


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")

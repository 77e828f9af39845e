"""Every round of every experiment, with what it was measured on, in one JSON file."""

import json
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .engines import Figures

# Contender, then figure, then round. A peer's list ends early where it was outrun.
Rounds = dict[str, dict[str, list[float]]]


def describe_cpu() -> dict[str, object]:
    """The processor's name, and whether it has VNNI. A virtual machine may hide its model."""
    file = Path("/proc/cpuinfo")
    lines = file.read_text().splitlines() if file.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name = facts.get("model name", platform.processor() or platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return {"cpu": name, "vnni": "_vnni" in facts.get("flags", "")}


@dataclass(frozen=True)
class Results:
    """The file's contents."""

    path: Path
    conditions: dict[str, Any]
    experiments: dict[str, Rounds]

    @classmethod
    def resume(cls, path: Path, conditions: dict[str, Any]) -> Self:
        """Keeps the rounds that are there, which must have had the same conditions."""
        if not path.exists():
            return cls(path, conditions, {})
        saved = json.loads(path.read_text())
        if saved["conditions"] != conditions:
            raise ValueError(f"{path} has {saved['conditions']}, but this run has {conditions}")
        return cls(path, conditions, saved["experiments"])

    def rounds_done(self, experiment: str) -> int:
        """How many rounds an experiment has."""
        contenders = self.experiments.get(experiment, {}).values()
        return max((len(values) for own in contenders for values in own.values()), default=0)

    def add_round(self, experiment: str, found: dict[str, Figures]) -> None:
        """Saves one whole round. The file has a line for each contender."""
        rounds = self.experiments.setdefault(experiment, {})
        for name, figures in found.items():
            for figure, value in figures.items():
                rounds.setdefault(name, {}).setdefault(figure, []).append(float(f"{value:.5g}"))

        def lines(contenders: Rounds) -> str:
            return ",\n".join(f'  "{name}": {json.dumps(own)}' for name, own in contenders.items())

        body = ",\n".join(f' "{x}": {{\n{lines(own)}}}' for x, own in self.experiments.items())
        text = f'{{"conditions": {json.dumps(self.conditions)},\n"experiments": {{\n{body}}}}}\n'
        staged = self.path.with_suffix(".new")
        staged.write_text(text)
        staged.replace(self.path)

"""Measurements, the limits that they must meet, and their JSON and Markdown forms."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .support import StepError, staged

DTYPES = ("f32", "bf16", "f16")
LOGIT_ERROR_LIMIT = 1e-4
FAST_RISE_LIMIT = 0.005
BASELINE_DRIFT_LIMIT = 0.001


@dataclass(frozen=True)
class Result:
    """What bitlens gave for one checkpoint."""

    expected_word: str
    texts: dict[str, str]  # By dtype.
    logit_error: float
    perplexities: dict[str, float]  # By math.
    scored_tokens: int

    @property
    def fast_rise(self) -> float:
        """The fraction by which fast math raises the perplexity."""
        return self.perplexities["fast"] / self.perplexities["exact"] - 1

    @property
    def sensible_dtypes(self) -> list[str]:
        """The dtypes whose text has the expected word."""
        return [dtype for dtype in DTYPES if self.expected_word in self.texts[dtype]]

    def failures(self) -> list[str]:
        """Describes each limit missed. NaN misses every limit."""
        failures = [
            f"no {self.expected_word!r} at {dtype} in {self.texts[dtype]!r}"
            for dtype in DTYPES
            if dtype not in self.sensible_dtypes
        ]
        if not self.logit_error < LOGIT_ERROR_LIMIT:
            failures.append(f"exact logits are off by {self.logit_error:.1e}")
        if not self.fast_rise < FAST_RISE_LIMIT:
            failures.append(f"fast raises perplexity by {self.fast_rise:.3%}")
        return failures

    def drifts(self, baseline: "Result | None") -> list[str]:
        """Describes each perplexity that moved too far from an earlier result."""
        if baseline is None:
            return ["not in the baseline"]
        drifts = []
        for math, perplexity in self.perplexities.items():
            change = perplexity / baseline.perplexities[math] - 1
            if not abs(change) <= BASELINE_DRIFT_LIMIT:
                drifts.append(f"{math} perplexity moved by {change:+.3%} from the baseline")
        return drifts


@dataclass
class Report:
    """One binary's results on one text, by checkpoint name."""

    program_digest: str
    text_digest: str
    results: dict[str, Result] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @staticmethod
    def load(file: Path) -> "Report":
        """Reads what `save` wrote."""
        try:
            saved = json.loads(file.read_text(encoding="utf-8"))
            results = {name: Result(**fields) for name, fields in saved["results"].items()}
            return Report(saved["program_digest"], saved["text_digest"], results, saved["failures"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise StepError(f"{file} is not a report of this tool: {error!r}") from error

    def save(self, file: Path) -> None:
        """Writes the report as JSON."""
        with staged(file) as output:
            output.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    def table(self) -> str:
        """Returns the results as a Markdown table."""
        lines = [
            "| Checkpoint | Sensible text | Logit error | Perplexity, exact | Fast | Change |",
            "|---|---|--:|--:|--:|--:|",
        ]
        for name, result in self.results.items():
            cells = (
                name,
                ", ".join(result.sensible_dtypes) or "none",
                f"{result.logit_error:.1e}",
                f"{result.perplexities['exact']:.3f}",
                f"{result.perplexities['fast']:.3f}",
                f"{result.fast_rise:+.2%}",
            )
            lines.append(f"| {' | '.join(cells)} |")
        return "\n".join(lines)

"""Checks bitlens on real models quantized by mlx-lm, bitsandbytes and llama.cpp."""

import argparse
import os
import sys
from contextlib import redirect_stdout
from fnmatch import fnmatchcase
from pathlib import Path

from .catalog import Checkpoint, all_checkpoints
from .engine import Engine
from .prose import default_prose
from .quantize import LlamaCpp, ensure_checkpoint
from .reference import load_reference
from .results import DTYPES, Report, Result
from .support import StepError, digest, note


def parse_options() -> argparse.Namespace:
    """Reads the command line."""
    parser = argparse.ArgumentParser(prog="python -m tools.real_models", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, required=True, help="folder that keeps checkpoints and references")
    add("--bitlens", type=Path, default=Path("build/release/bitlens"), help="the binary to check")
    add("--convert-hf-to-gguf", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    add("--llama-quantize", type=Path, help="llama.cpp's llama-quantize")
    add("--text", type=Path, help="UTF-8 prose (default: from the Python Language Reference)")
    add("--output", type=Path, help="JSON to write (default: results.json in the work folder)")
    add("--baseline", type=Path, help="earlier JSON, whose perplexities must hold to 0.1%%")
    add("--only", default="*", metavar="GLOB", help="checkpoints to check, such as 'gpt2-Q4*'")
    add("--resume", action="store_true", help="keep the results already in the output")
    add("--threads", type=int, default=os.cpu_count() or 1, help="threads of every program")
    options = parser.parse_args()
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    options.output = options.output or options.work / "results.json"
    if options.baseline and options.baseline.resolve() == options.output.resolve():
        parser.error("the output would overwrite --baseline; pass another --output")
    return options


def measure(checkpoint: Checkpoint, engine: Engine, text_file: Path) -> Result:
    """Runs bitlens on one checkpoint."""
    reference = load_reference(checkpoint, text_file.read_text(encoding="utf-8"))
    note(f"{checkpoint.name}: running bitlens")
    texts = {dtype: engine.generate(checkpoint, dtype) for dtype in DTYPES}
    logit_error = reference.worst_error(engine.exact_logits(checkpoint, reference.tokens))
    exact, scored_tokens = engine.perplexity(checkpoint, text_file, "exact")
    fast, _ = engine.perplexity(checkpoint, text_file, "fast")
    perplexities = {"exact": exact, "fast": fast}
    return Result(checkpoint.model.expected_word, texts, logit_error, perplexities, scored_tokens)


def choose_text(options: argparse.Namespace) -> Path:
    """Returns the user's text file, or writes the default prose into the work folder."""
    if options.text:
        return Path(options.text)
    file: Path = options.work / "prose.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(default_prose(), encoding="utf-8")
    return file


def start_report(options: argparse.Namespace, text_file: Path) -> Report:
    """Returns an empty report, or under --resume one with the results so far."""
    report = Report(digest(options.bitlens.read_bytes()), digest(text_file.read_bytes()))
    if options.resume and options.output.exists():
        saved = Report.load(options.output)
        if (saved.program_digest, saved.text_digest) != (report.program_digest, report.text_digest):
            raise StepError(f"cannot resume {options.output}: the binary or the text differs")
        report.results = saved.results
    return report


def check(options: argparse.Namespace) -> Report:
    """Measures the chosen checkpoints, saving the report after each."""
    checkpoints = [c for c in all_checkpoints(options.work) if fnmatchcase(c.name, options.only)]
    if not checkpoints:
        raise StepError(f"no checkpoint matches {options.only!r}")
    text_file = choose_text(options)
    report = start_report(options, text_file)
    baseline = Report.load(options.baseline) if options.baseline else None
    if baseline and baseline.text_digest != report.text_digest:
        raise StepError(f"{options.baseline} was measured on another text")
    engine = Engine(options.bitlens.resolve(), options.threads)
    llama_cpp = LlamaCpp(options.convert_hf_to_gguf, options.llama_quantize)

    for checkpoint in checkpoints:
        if checkpoint.name in report.results:
            continue
        try:
            ensure_checkpoint(checkpoint, llama_cpp, options.threads)
            report.results[checkpoint.name] = measure(checkpoint, engine, text_file)
        except StepError as error:
            note(f"{checkpoint.name}: {error}")
            report.failures.append(f"{checkpoint.name}: {error}")
        report.save(options.output)

    for name, result in report.results.items():
        failures = result.failures()
        if baseline:
            failures += result.drifts(baseline.results.get(name))
        report.failures += [f"{name}: {failure}" for failure in failures]
    report.save(options.output)
    return report


def main() -> int:
    """Prints the table, and returns 0 only if every check passed."""
    options = parse_options()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)  # torch reads it when first imported.
    try:
        with redirect_stdout(sys.stderr):  # The quantizers print their progress.
            report = check(options)
    except (StepError, OSError, UnicodeError) as error:
        note(f"error: {error}")
        return 1
    print(report.table())
    for failure in report.failures:
        note(f"FAILED {failure}")
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())

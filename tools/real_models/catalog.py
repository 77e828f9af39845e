"""The models and quantizations under test."""

from dataclasses import dataclass
from pathlib import Path

MLX_RECIPE = "MLX-4-8"
BNB_RECIPE = "NF4"
GGUF_RECIPES = ("Q4_0", "Q4_K_M", "Q5_K_M", "Q8_0")
RECIPES = (MLX_RECIPE, BNB_RECIPE, *GGUF_RECIPES)


@dataclass(frozen=True)
class Model:
    """An unquantized model, and a prompt to which it knows the answer."""

    name: str
    repository: str
    prompt: str
    expected_word: str
    is_chat: bool


MODELS = (
    Model(
        name="gpt2",
        repository="openai-community/gpt2",
        prompt=(
            "The capital of Germany is Berlin. The capital of Italy is Rome. "
            "The capital of France is"
        ),
        expected_word="Paris",
        is_chat=False,
    ),
    Model(
        name="SmolLM2-135M",
        repository="HuggingFaceTB/SmolLM2-135M-Instruct",
        prompt="What is the capital of France?",
        expected_word="Paris",
        is_chat=True,
    ),
)


@dataclass(frozen=True)
class Checkpoint:
    """One model under one recipe, kept in the work folder."""

    model: Model
    recipe: str
    work: Path

    @property
    def name(self) -> str:
        """The name used in files, results and --only."""
        return f"{self.model.name}-{self.recipe}"

    @property
    def path(self) -> Path:
        """The GGUF file or the folder of safetensors."""
        suffix = ".gguf" if self.recipe in GGUF_RECIPES else ""
        return self.work / "checkpoints" / f"{self.name}{suffix}"


def all_checkpoints(work: Path) -> list[Checkpoint]:
    """Returns every model under every recipe."""
    return [Checkpoint(model, recipe, work) for model in MODELS for recipe in RECIPES]

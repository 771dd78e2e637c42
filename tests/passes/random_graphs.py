"""Random float32 graphs that hold one of the fuzzer's patterns and nothing else."""

from fuzz.builder import ModelBuilder
from fuzz.patterns import PATTERNS

RECIPES = PATTERNS


def random_model(recipe, seed):
    """The model and its inputs. ONNX Runtime may not run it."""
    builder = ModelBuilder(seed)
    builder.add_pattern(recipe)
    return builder.finish(), builder.feeds

"""A translator and an evaluator in a cycle, for a sentence or a whole document."""

from orchestrations.recipes.translate.results import Segment, Translation
from orchestrations.recipes.translate.workflow import translate

__all__ = ["Segment", "Translation", "translate"]

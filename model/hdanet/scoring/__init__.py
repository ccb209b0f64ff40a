"""Scoring a model on pictures whose originals are known."""

from hdanet.scoring.evaluation import Evaluation, Row, evaluate, evaluate_pairs
from hdanet.scoring.protocol import Score, bicubic, compare, degrade, lanczos

__all__ = ["Evaluation", "Row", "Score", "bicubic", "compare", "degrade", "evaluate", "evaluate_pairs", "lanczos"]

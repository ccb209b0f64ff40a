import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
MANUAL = (ROOT / "docs/deployment.md").read_text()


def example(language, word):
    """The manual's first block in this language that holds the word."""
    return next(block for block in re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL) if word in block)

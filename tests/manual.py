import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
MANUAL = (ROOT / "docs/deployment.md").read_text()


def examples(page, *languages):
    """(language, text) for each of the page's blocks in these languages."""
    return re.findall(rf"```({'|'.join(languages)})\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def example(language, word):
    """The deployment page's first block in this language that holds the word."""
    return next(block for _, block in examples("docs/deployment.md", language) if word in block)

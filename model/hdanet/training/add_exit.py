"""Gives checkpoints an early exit, as `hdanet train` does at the end of a run. Their other weights do not change."""

import argparse
from pathlib import Path

from hdanet import checkpoints
from hdanet.errors import HDANetError
from hdanet.training import exits
from hdanet.training.corpus import Corpus
from hdanet.training.recipe import Recipe, model_of


def main() -> None:
    parser = argparse.ArgumentParser("python -m hdanet.training.add_exit", description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of them, with smooth parts such as skies")
    parser.add_argument("checkpoints", type=Path, nargs="+", help="each is rewritten; its name says which model it is")
    parser.add_argument("--crops", type=int, default=exits.CROPS, help="how many to fit to")
    arguments = parser.parse_args()
    try:
        corpus = Corpus(arguments.photographs, Recipe(), print)
        for path in arguments.checkpoints:
            fitted = exits.with_exit(checkpoints.load(path), model_of(path), corpus.picture, arguments.crops)
            checkpoints.save(fitted.network(), path)
            print(f"{path.name}: {exits.describe(fitted)}")
    except HDANetError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

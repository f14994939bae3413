import json
from pathlib import Path

import numpy as np

import microrpc

SOURCE = Path(__file__).with_name("variants.c")
X = np.arange(1, 5, dtype="int32")


def tune(source=SOURCE, function="twice", args=None, **options):
    """Tunes variants.c on the native board, unless told otherwise."""
    options = {"targets": ["native"], "space": {"HOW": ["RIGHT"]}} | options
    if args is None:
        args = (X, np.zeros_like(X), len(X))
        options.setdefault("expect", {1: 2 * X, "return": 1})
    return microrpc.tune(source, function, args, **options)


def statuses(trials, macro="HOW"):
    return {trial.config[macro]: trial.status for trial in trials}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]

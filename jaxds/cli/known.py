"""Read --truth and the gold of a command, before the work is done."""

import argparse

import numpy as np

from jaxds.cli.options import tell
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.io.read import read_answers
from jaxds.notes.reading import gold_not_scored, gold_not_used


def read_gold(args: argparse.Namespace, data: Annotations) -> np.ndarray | None:
    """The classes that --gold or --export-gold gives to the fit."""
    if args.gold is not None:
        return read_answers(args.gold, data)
    if args.export_gold and not data.gold:
        raise InputError("--export-gold: the labels hold no known answers. Give them with --gold")
    if args.export_gold:
        return read_answers(data.gold, data)
    if data.gold:
        tell(notes=[gold_not_used()])
    return None


def read_truth(
    path: str | None, data: Annotations, gold: np.ndarray | None = None
) -> np.ndarray | None:
    """The classes to score against. Gold tasks are left out, as the fit is told their class."""
    if path is None:
        return None
    truth = read_answers(path, data, unseen_classes=True)
    if gold is not None and (both := int(np.sum((gold >= 0) & (truth >= 0)))):
        truth = np.where(gold >= 0, -1, truth)
        if (truth < 0).all():
            raise InputError("every task of --truth is also gold, which leaves none to score")
        tell(notes=[gold_not_scored(both)])
    if (truth < 0).all():
        raise InputError(f"{path} gives no task of the data a class, which leaves none to score")
    return truth

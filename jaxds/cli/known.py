"""Fit as a command's flags ask. Its gold and --truth are read before the work is done."""

import argparse
from typing import Any

import numpy as np

from jaxds.api import Result
from jaxds.cli.options import fitting_options, tell
from jaxds.cli.process import working
from jaxds.data import Annotations
from jaxds.errors import InputError, count
from jaxds.fitting.task_evidence import read_task_numbers
from jaxds.fitting.workflow import run
from jaxds.io.read import read_answers
from jaxds.io.read.gold import Gold, read_gold


def fit_from_arguments(
    args: argparse.Namespace, data: Annotations, **options: Any
) -> tuple[Result, np.ndarray | None]:
    """The result, and the truth to score it against."""
    data, numbers = read_task_numbers(data, args.features, args.task_prior)
    gold = given_gold(args, data)
    truth = read_truth(args.truth, data, gold)
    options |= fitting_options(args)
    with working(f"fitting {len(data):,} labels"):
        return Result.of(run(data, args.method, numbers=numbers, gold=gold, **options)), truth


def given_gold(args: argparse.Namespace, data: Annotations) -> Gold | None:
    """The answers that --gold or --export-gold gives to the fit."""
    if args.gold is not None:
        return read_gold(args.gold, data)
    if args.export_gold and not data.gold:
        raise InputError("--export-gold: the labels hold no known answers. Give them with --gold")
    if args.export_gold:
        return read_gold(data.gold, data)
    if data.gold:
        tell(notes=["the known answers in the input are not used: --export-gold fits with them"])
    return None


def read_truth(path: str | None, data: Annotations, gold: Gold | None = None) -> np.ndarray | None:
    """The classes to score against. Gold tasks are left out, as the fit is told their class."""
    if path is None:
        return None
    truth = read_answers(path, data, unseen_classes=True)
    if gold is not None and (both := int(np.sum((gold.classes >= 0) & (truth >= 0)))):
        truth = np.where(gold.classes >= 0, -1, truth)
        if (truth < 0).all():
            raise InputError("every task of --truth is also gold, which leaves none to score")
        tell(notes=[f"only tasks that are not gold are scored: {count(both, 'task')} left out"])
    if (truth < 0).all():
        raise InputError(f"{path} gives no task of the data a class, which leaves none to score")
    return truth

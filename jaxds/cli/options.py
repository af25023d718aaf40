"""Flags and messages that several commands share."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxds.errors import split_names
from jaxds.fitting.methods import BACKENDS, DECISIONS, GOLD_SAMPLES, METHODS
from jaxds.io.files import OutputFolder
from jaxds.solve import SOLVERS

TRUTH = {"--truth FILE": "a table of task and label to score against; never fitted"}
_ACCEPT = {
    "--accept SHARE": "mark the tasks whose labels are at least this often right, such as 0.95; "
    "random --gold chooses the threshold"
}
_DECISION_FILES = {
    "--history MODEL": "count what an earlier model.jaxds knows of the workers, and tell what "
    "changed",
    "--costs FILE": "a table of truth, label and cost; adds the label of least expected cost. A "
    "mistake that is not listed costs 1",
}
_WORKER_LISTS = {
    "--leave-out A,B": "fit without these workers",
    "--leave-out-flagged FLAG,FLAG": "fit again without the workers flagged spammer, flipper, "
    "copier, 'other camp' or 'too few labels'",
    "--readmit A,B": "count these workers again, although the model of --history left them out",
}
_EVIDENCE = {
    "--features FILE": "a column of tasks, then numbers such as an embedding, for a classifier",
    "--task-prior FILE": "a column of tasks, then a model's probability of each class; how far to "
    "trust it is learnt",
}


class _OneOrSeveral(argparse.Action):
    """A file as it was typed, or a list of paths if the flag is repeated."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        files = values if earlier is None else list(map(Path, [*_listed(earlier), values]))
        setattr(namespace, self.dest, files)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def add_command(
    commands: Any, name: str, summary: str, details: str, add_help: bool = True
) -> argparse.ArgumentParser:
    """Add a command whose help ends with `details`, as they are laid out."""
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=details,
        add_help=add_help,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_flags(group: Any, flags: Mapping[str, str], **settings: Any) -> None:
    """Add flags of one kind. `flags` maps a usage, such as "--task COLUMN", to its help."""
    for usage, text in flags.items():
        name, _, value = usage.partition(" ")
        shown = {"metavar": value} if value else {"action": "store_true"}
        group.add_argument(name, help=text, **(shown | settings))


def add_lists(group: Any, flags: Mapping[str, str]) -> None:
    """Add flags that take names with commas between them, and may be repeated."""
    add_flags(group, flags, type=split_names, action="extend")


def add_output_arguments(parser: argparse.ArgumentParser, what: str) -> None:
    """Add the flags that `output_folder` reads. `what` is the help of --out."""
    parser.add_argument("--out", type=Path, metavar="DIR", help=what)
    overwrite = "let --out replace files that jaxds did not write, or that were changed since"
    add_flags(parser, {"--overwrite": overwrite})


def output_folder(
    args: argparse.Namespace, names: Iterable[str], inputs: Sequence[str] | None = None
) -> OutputFolder | None:
    """The folder of --out, if any. It is refused at once if it cannot take these files."""
    if args.out is None:
        return None
    out = OutputFolder(args.out, input_files(args) if inputs is None else inputs, args.overwrite)
    out.check(names)
    return out


def describe_methods() -> str:
    """The table of methods, for help."""
    return "methods:\n" + "\n".join(f"  {name:18}{m.summary}" for name, m in METHODS.items())


def add_fitting_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `fitting_options` and `given_gold` read, and --truth."""
    add_flags(parser, TRUTH)
    known = parser.add_argument_group("what you know already")
    gold = known.add_mutually_exclusive_group()
    gold.add_argument(
        "--gold",
        action=_OneOrSeveral,
        metavar="FILE",
        help="a table of task and label for some tasks. They keep that label. If drawn at random, "
        "they also correct the others and give intervals that do not rely on the model. "
        "A column 'probability' says how likely each was to be checked. Repeat it for each round",
    )
    add_flags(gold, {"--export-gold": "use the known answers inside the input as gold"})
    known.add_argument(
        "--gold-sample",
        choices=GOLD_SAMPLES,
        help="how the gold was drawn; corrections and confirmed positives are selected (default: "
        "a test decides)",
    )
    ordered = "the classes are grades; unless they are numbers, give their order with --classes"
    add_flags(known, {"--ordered": ordered}, default=None)
    prior = "the true share of each class, in the order of the classes"
    add_flags(known, {"--prior P,Q,R": prior}, type=_shares)
    group = parser.add_argument_group("fitting")
    criterion = "for mace: fit the labels' likelihood (the default), or the paper's pairs"
    group.add_argument("--criterion", choices=("likelihood", "pairs"), help=criterion)
    group.add_argument("--solver", choices=SOLVERS, help=f"for the KL fit (default: {SOLVERS[0]})")
    smoothing = "how strongly each confusion column is drawn toward the vote's; 0 turns it off"
    add_flags(group, {"--smoothing PSEUDO_LABELS": smoothing}, type=float)
    add_flags(group, {"--paper": "use the paper's settings, not ours"})
    group.add_argument(
        "--align",
        action=argparse.BooleanOptionalAction,
        help="with --paper, whether MultiSPA puts all workers' columns in one order; the authors' "
        "code orders each on its own (default: --align, but --no-align with --solver mirror)",
    )
    add_flags(group, {"--max-steps N": "stop an unconverged fit here"}, type=int)
    backend = "jax compiles the fit and numpy compiles nothing (default: by the method and size)"
    group.add_argument("--backend", choices=BACKENDS, help=backend)
    add_flags(group, {"--seed S": "for random methods"}, type=int, default=0)


def add_decision_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that ask more of a fit than labels."""
    group = parser.add_argument_group("decisions")
    add_flags(group, _ACCEPT, type=float)
    add_flags(group, _DECISION_FILES)
    add_lists(group, _WORKER_LISTS)


def add_evidence_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the files that say more of each task than its answers do."""
    about = "A task that has either of these, and no answer, also gets a label."
    add_flags(parser.add_argument_group("more about the tasks", about), _EVIDENCE)


def fitting_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fitting flags that were given, as options of `jaxds.fit`."""
    names = "solver", "smoothing", "paper", "max_steps", "seed", "ordered", "prior", "backend"
    more = "criterion", "align", "gold_sample", "accept", *DECISIONS
    given = {name: getattr(args, name, None) for name in (*names, *more)}
    return {name: value for name, value in given.items() if value is not None}


def input_files(args: argparse.Namespace) -> list[str]:
    """Every file that a command reads, none of which may be overwritten."""
    names = "truth", "gold", "start", "model", "costs", "features", "task_prior"
    others = (file for name in names for file in _listed(getattr(args, name, None)))
    files = [*args.files, *(str(file) for file in others if file)]
    if getattr(args, "history", None):  # which may name the model's folder
        from jaxds.fitting.saved import model_file

        files.append(str(model_file(args.history)))
    return files


def _shares(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write numbers such as 0.9,0.1, not {text!r}") from None


def tell(*lines: str, notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
    """Print to standard error, which leaves standard output to the table."""
    for line in (*lines, *(f"note: {x}" for x in notes), *(f"warning: {x}" for x in warnings)):
        print(line, file=sys.stderr)

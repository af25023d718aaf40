"""`python -m experiments`: the paper's experiments, and our own."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

import jaxds
from experiments.runner import EXPERIMENTS, MINUTES, PAPER, Settings, run

_MISTAKE, _INTERRUPTED = 2, 130
GROUPS = {"paper": PAPER, "all": tuple(EXPERIMENTS)}


def list_experiments() -> str:
    """Each name with its minutes and what it does."""
    texts = {"paper": ", ".join(PAPER), **EXPERIMENTS, "all": "all of these"}
    lines = (
        f"  {name:16}{sum(MINUTES[x] for x in GROUPS.get(name, [name])):3}  {text}"
        for name, text in texts.items()
    )
    return "\n".join(["experiments, with rough minutes on one core:", *lines])


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m experiments",
        description="Reproduce the paper. Run again after an interruption, it goes on from there.",
        epilog=list_experiments(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="EXPERIMENT", help="listed below (default: all)")
    add("--out", type=Path, metavar="DIR", help="default: results, or results/quick")
    add("--quick", action="store_true", help="every method and option, on little data")
    add("--seed", type=int, default=0, metavar="S", help="of the first trial")
    add("--trials", type=int, metavar="N", help="in place of each experiment's own number")
    add("--fresh", action="store_true", help="redo what earlier runs finished")
    add(
        "--methods",
        metavar="A,B",
        help="for amt, uci, synthetic and leaderboard, in place of their own; "
        "MODULE:FUNCTION is a function of yours",
    )
    add("--p", type=float, nargs="+", help="for uci and synthetic, the chance of keeping an answer")
    encodings = "ordinal", "alphabetical", "one-hot"
    add("--encoding", choices=encodings, default="ordinal", help="of uci's categories")
    add("--train-share", type=float, default=0.2, metavar="X", help="of uci's rows (default: 0.2)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the experiments. One that lacks its data is reported, and the others still run."""
    parser = build_parser()
    args = parser.parse_args(argv)
    names = list(
        dict.fromkeys(x for name in args.names or ["all"] for x in GROUPS.get(name, [name]))
    )
    try:
        listed = args.methods.split(",") if args.methods else ()
        methods = tuple(resolve_name(name) if ":" in name else name for name in listed)
    except (ImportError, AttributeError, ValueError) as error:
        parser.error(f"--methods: {error}")
    for given, known in (
        (names, [*GROUPS, *EXPERIMENTS]),
        (methods, [*jaxds.METHODS, *["crowd-kit"] * (names == ["leaderboard"])]),
    ):
        if unknown := [name for name in given if not callable(name) and name not in known]:
            parser.error(f"unknown name {unknown[0]!r}: choose {', '.join(known)}")
    if not 0 <= args.seed < 2**30 or (args.trials is not None and args.trials < 1):
        parser.error("--seed must be from 0 to 2**30, and --trials 1 or more")
    if not all(0 < p <= 1 for p in args.p or ()) or not 0 < args.train_share < 1:
        parser.error("--p and --train-share are shares between 0 and 1")
    settings = Settings(
        args.quick, args.seed, args.trials, methods, args.p or (), args.encoding, args.train_share
    )
    folder = args.out or Path("results", "quick" if args.quick else "")

    status = 0
    for name in names:
        began = time.perf_counter()
        try:
            print(run(name, settings, folder, fresh=args.fresh), flush=True)
        except (jaxds.InputError, OSError) as error:
            print(f"{name}: error: {error}", file=sys.stderr)
            status = _MISTAKE
        except KeyboardInterrupt:
            print(f"{name}: interrupted. The same command goes on from here.", file=sys.stderr)
            return _INTERRUPTED
        else:
            took = time.perf_counter() - began
            print(f"{name}: {took:.0f} s, written into {folder}{os.sep}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())

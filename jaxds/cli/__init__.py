"""The command line. Building the parser imports no JAX: each command imports what it runs."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn, TextIO

from jaxds import __version__
from jaxds.cli import compare, demo, diagnose, fit, judges, plan, predict, queue, rank
from jaxds.cli.process import INTERRUPTED, exit_on_interrupt, prepare_jax, tune_process
from jaxds.errors import InputError

COMMANDS = (fit, predict, queue, judges, rank, compare, diagnose, plan, demo)
# These reach JAX only through `on_jax`.
_HOST_COMMANDS = [x.__name__ for x in (fit, predict, queue, judges, rank, demo)]
_MISTAKE, _PIPE_CLOSED = 2, 141  # the second is 128 plus the signal


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, like all others."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser() -> Parser:
    """The parser of all commands."""
    parser = Parser(
        prog="jaxds",
        description="Turn many noisy labels into true labels, probabilities and a confusion "
        "matrix for each worker.",
        epilog="Start with `jaxds demo`, then `jaxds fit labels.csv --out results`.",
    )
    parser.add_argument("--version", action="version", version=f"jaxds {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With no `argv`, this is the whole program."""
    if argv is None:
        exit_on_interrupt()
        tune_process()
    if sys.stdout is None:  # it was closed, so let writing to it fail like any other write
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows writes a redirected one in a code page
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        _run(argv)
    except InputError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard(sys.stdout, sys.stderr)
        return _PIPE_CLOSED
    except OSError as error:
        if error.filename is not None or error.errno is None:
            return _fail(str(error))
        _discard(sys.stdout)  # whoever opens a file reports its errors, which leaves the streams
        return _fail(f"cannot write the output: {error.strerror}")
    return 0


def _run(argv: Sequence[str] | None) -> None:
    try:
        args = build_parser().parse_args(argv)
        args.words = sys.argv[1:] if argv is None else argv
        if argv is None:
            prepare_jax(args.run.__module__ in _HOST_COMMANDS)
            if getattr(args, "scheduler", None):  # Dask logs a lost connection with tracebacks
                logging.disable()
        from jaxds._numerics.backend import on_numpy  # --help should not wait for NumPy

        with on_numpy():
            args.run(args)
    finally:  # --help ends by raising SystemExit
        sys.stdout.flush()


def _fail(message: str) -> int:
    try:
        print(f"jaxds: error: {message}", file=sys.stderr, flush=True)
    except OSError:  # the same full disk or limit
        _discard(sys.stderr)
    return _MISTAKE


def _discard(*streams: TextIO) -> None:
    """Python flushes again at exit, which must not fail a second time."""
    for stream in streams:
        with suppress(OSError):  # a caller's own stream may have no descriptor
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

"""Run some benchmarks or all, and write their tables and plots."""

import argparse
import compileall
from pathlib import Path

import jax
import polars as pl

import experiments.benchmark
import jaxds
from experiments.benchmark import core, device, growth, kernels, races, stand_ins, streams
from experiments.tables import frame_table

BENCHMARKS = {
    "em-step": races.em_step,
    "e-steps": kernels.e_steps,
    "first-calls": races.first_calls,
    "sets": races.sets,
    "sweep": races.sweep,
    "large": races.large,
    "limits": races.limits,
    "growth": growth.growth,
    "stand-ins": stand_ins.small,
    "glad-mace": stand_ins.million,
    "ranking": stand_ins.ranking,
    "streams": streams.streams,
    "backends": races.backends,
    "solvers": core.solvers,
    "gradient": core.gradient,
    "device": device.device,
    "features": races.features,
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.benchmark", description=experiments.benchmark.__doc__
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)} (default: all)")
    add("--quick", action="store_true", help="tiny sizes, which only show that it runs")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    args = parser.parse_args(argv)
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()!r}: choose {', '.join(BENCHMARKS)}")
    args.out.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(jaxds.__path__[0], quiet=1)  # as pip did for the peers
    for name in args.names or BENCHMARKS:
        with jax.enable_x64(True):
            table = pl.DataFrame(list(BENCHMARKS[name](args.quick)), infer_schema_length=None)
        table.write_csv(args.out / f"benchmark-{name}.csv")
        print(f"## {name}\n\n{BENCHMARKS[name].__doc__}\n\n{frame_table(table)}", flush=True)
        if name == "sweep":
            print(races.plot_sweep(table, args.out))


if __name__ == "__main__":
    main()

"""Time the methods of the AMT table, and write the times into docs/reproduction.md.

    python -m experiments.times

It takes a few minutes. Run it on a quiet machine: the table states the load that it found.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import jax
from tqdm import tqdm

from experiments import amt, published
from experiments.display import markdown, paper_name
from experiments.measures import timed_fit

PAGE = Path(__file__).parents[1] / "docs" / "reproduction.md"
_PLACE = re.compile(r"(?<=<!-- times -->\n).*(?=<!-- end of times -->)", re.DOTALL)
_LONG = 10.0  # seconds from which compilation is a small part, and a second run is left out


def measure(method: str, name: str) -> str | None:
    """The seconds of a first and of a later fit to the paper's data, and the published ones."""
    data, _ = amt.load(name, published.SUBSETS.get(name))
    jax.clear_caches()
    result, first = timed_fit(data, method, paper=True)
    if result is None:
        return None
    later = "" if first > _LONG else f" / {timed_fit(data, method, paper=True)[1]:.2f}"
    theirs = published.look_up(published.SECONDS, method, name)
    return f"{first:.1f}{later}" + ("" if theirs is None else f" ({theirs:.2f})")


def write(page: Path, methods: Sequence[str], sets: Sequence[str]) -> str:
    """Measure, and put the table between the page's two marks."""
    load = f", at a load of {os.getloadavg()[0]:.1f} before the run" if os.name == "posix" else ""
    rows = [[paper_name(x), *(measure(x, name) for name in sets)] for x in tqdm(methods)]
    header = ["method", *(f"{name} {published.SUBSETS.get(name, '')}".strip() for name in sets)]
    machine = f"{os.cpu_count()} CPU cores with JAX {jax.__version__} on {jax.default_backend()}"
    text = f"\n{markdown(header, rows)}\nMeasured on {machine}{load}.\n\n"
    page.write_text(_PLACE.sub(lambda _: text, page.read_text("utf-8")), "utf-8")
    return text


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    print(write(PAGE, list(published.SECONDS), published.SETS))

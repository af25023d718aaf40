"""The command line's compilation cache stays within its limit."""

import os
import subprocess
import sys

COMPILE = """
from jaxds.cli.process import prepare_jax
prepare_jax(defer=False)
import jax
jax.jit(lambda x: x + 1)(1.0)
"""


def test_a_full_cache_from_before_the_limit_makes_room(tmp_path):
    (folder := tmp_path / "jaxds" / "xla").mkdir(mode=0o700, parents=True)
    with open(folder / "old-cache", "wb") as entry:
        entry.truncate(2**28)
    others = {name: x for name, x in os.environ.items() if not name.startswith("JAX_COMPILATION")}
    environment = others | {"XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILE], env=environment, check=True)
    entries = [path.name for path in folder.glob("*-cache")]
    assert entries
    assert "old-cache" not in entries

"""Global settings that suit a short process. Only the command line may change them."""

import atexit
import gc
import os
import warnings
from contextlib import suppress
from pathlib import Path

from jaxds._numerics.memory import reuse_memory

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_CACHE_BYTES = 2**28


def tune_process() -> None:
    """Call this before NumPy and Polars are imported."""
    # Importing and tracing make many lasting objects, so collect garbage less often.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    reuse_memory()
    # Have Polars ask Linux for large pages, as NumPy does. That halves a large job's faults.
    os.environ.setdefault("POLARS_THP", "1")
    # Our products are small, and BLAS threads that wait for a busy core make them far slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def prepare_jax(defer: bool) -> None:
    """Have JAX, when it is imported, keep compiled programs between runs."""
    if defer:
        from jaxds._numerics.backend import defer_jax

        defer_jax()
    # An entry that cannot be read or written is compiled as usual, and that needs no warning.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := _cache_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _cache_folder() -> Path | None:
    """The cache's folder, unless others can write to it: JAX runs the programs it finds there."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxds", "xla")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        facts = folder.stat()
        if hasattr(os, "getuid") and (facts.st_uid != os.getuid() or facts.st_mode & 0o022):
            return None
        # JAX stores nothing while an entry lacks its record of last use, as those do that were
        # written without a limit or by an interrupted run. An empty record means "the oldest".
        for entry in folder.glob("*-cache"):
            entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
        return folder
    return None

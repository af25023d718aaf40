import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from jaxds._numerics.backend import on_numpy

jax.config.update("jax_enable_x64", True)
# On the tests' small data, optimising a program takes longer than running it.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    if not config.option.slow and not config.option.markexpr:
        config.option.markexpr = "not slow"
    use_faster_compiler()
    if hasattr(config, "cache"):
        share_compilations(config.cache.mkdir("jax"))


def use_faster_compiler():
    """XLA's older code generator compiles in about half the time. Notebooks keep the default."""
    flag, flags = "--xla_cpu_use_fusion_emitters=false", os.environ.get("XLA_FLAGS", "")
    if flag in flags:
        return
    wanted = {"XLA_FLAGS": f"{flags} {flag}".strip()}
    # XLA aborts the process on a flag that it does not know, so try it in another one first.
    trial = [sys.executable, "-c", "import jax; jax.numpy.zeros(1) + 1"]
    if subprocess.run(trial, env=os.environ | wanted, capture_output=True).returncode == 0:
        os.environ.update(wanted)


def share_compilations(default_folder):
    """Compile each program once for all tests, and for the processes that they start."""
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(default_folder))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """Thousands of compiled programs would exhaust the process's memory maps."""
    yield
    jax.clear_caches()


@pytest.fixture
def optimised():
    """For a test whose programs run long enough to repay the optimiser."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("JAXDS_DATA"):
        pytest.skip("needs the real data sets: set JAXDS_DATA to their folder")
    return Path(os.environ["JAXDS_DATA"])


@pytest.fixture
def in_numpy():
    """For a test of an internal function, which runs on the backend that its caller chose."""
    with on_numpy():
        yield

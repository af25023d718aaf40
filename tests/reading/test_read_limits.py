"""Input past a limit is refused quickly and in little memory, and wide input takes linear time."""

import gzip
import json
import subprocess
import sys
import time

import pytest

import jaxds

HEADER = b"task,worker,label\n"
_CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
from jaxds.cli import main
sys.exit(main())
"""


def packed(start, unit, blocks):
    """A small gzip file that unpacks to 16 MiB for each block."""
    return gzip.compress(start) + gzip.compress(unit * (2**24 // len(unit))) * blocks


def wide_header(columns):
    return b"task,worker,label," + b",".join(b"c%d" % at for at in range(columns)) + b"\n"


def own_keys(records):
    return json.dumps([{"task": at, f"key{at}": 1} for at in range(records)]).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (lambda: packed(HEADER, b",", 20), [], "line 2 has more than the limit of 50,000 columns"),
        (lambda: packed(HEADER, b",", 600), ["--stream"], "limit of 50,000 columns"),
        (lambda: packed(HEADER, b"x", 600), ["--stream"], "line 2: a cell is longer than"),
        (lambda: packed(HEADER, b"x" * 2**20 + b",", 8), [], "line 2: the row is longer than"),
        (lambda: packed(b"[", b"[],", 20), [], "limit of 100,000,000 JSON values"),
        (lambda: wide_header(100_000) + b"t,w,1\n", [], "limit of 50,000 columns"),
        (lambda: wide_header(20_000) + b"t,w,1\n" * 30_000, [], "limit is 500,000,000 cells"),
        (lambda: own_keys(30_000), [], "limit is 500,000,000 cells"),
    ],
)
def test_a_small_file_past_a_limit_is_refused_under_a_cap(content, flags, message, tmp_path):
    (path := tmp_path / "labels").write_bytes(content())
    command = [sys.executable, "-c", _CAPPED, "fit", path, *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1), ended.stderr
    assert message in ended.stderr


def test_ten_thousand_further_columns_take_seconds(tmp_path):
    rows = (b"t%d,w%d,%d" % (t, w, t % 2) + b",0" * 10_000 for t in range(4) for w in range(3))
    (path := tmp_path / "labels.csv").write_bytes(wide_header(10_000) + b"\n".join(rows))
    began = time.process_time()
    assert jaxds.read(path).shape == (4, 3, 2)
    assert time.process_time() - began < 10

"""Fits on a real cluster of worker processes on this machine."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import distributed
import jax
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import jaxds
from experiments.benchmark.streams import streams
from jaxds.cli import main
from jaxds.stream import cluster, partitions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    local = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
    )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


def assert_as_in_memory(out, rows, result=None):
    expected = jaxds.fit(rows, "spa-kl")
    assert len(os.listdir(out / "labels.parquet")) > 1
    assert_frame_equal(pl.read_parquet(out / "labels.parquet"), expected.to_polars(), abs_tol=1e-6)
    if result is not None:
        moments = result.counts.moments, jaxds.cooccurrence(expected.data)
        jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-12), *moments)


def test_the_command_replaces_its_earlier_parts(client, file, tmp_path):
    out = tmp_path / "out"
    (out / "labels.parquet").mkdir(parents=True)
    (out / "labels.parquet" / "part-00099.parquet").touch()
    flags = "--method", "spa-kl", "--scheduler", client.scheduler.address, "--out", str(out)
    assert main(["fit", str(file), *flags]) == 2  # jaxds did not write that part
    assert main(["fit", str(file), *flags, "--overwrite"]) == 0
    assert main(["fit", str(file), *flags]) == 0
    assert_as_in_memory(out, file)
    assert len(os.listdir(out)) == 8


@pytest.mark.parametrize("on_cluster", [True, False])
def test_a_frame_that_is_split_by_worker(on_cluster, client, rows, tmp_path):
    rows = rows.sort("worker", maintain_order=True)
    frame = dd.from_pandas(rows.to_pandas(), npartitions=8)
    frame, rows = frame[frame.worker != "w0"], rows.filter(pl.col("worker") != "w0")
    scheduler = client if on_cluster else None
    result = jaxds.fit_stream(frame, tmp_path, "spa-kl", scheduler=scheduler)
    assert_as_in_memory(tmp_path, rows, result)
    assert not result.warnings  # the first rows are one worker's, whose repeats show nothing


def test_a_mistake_on_a_worker_reaches_the_user(client, file, rows, tmp_path):
    file.write_text(rows.write_csv() + "1,2,3,4\n")
    with pytest.raises(jaxds.InputError, match=f"line {len(rows) + 2:,}: the row has 4 cells"):
        jaxds.fit_stream(file, tmp_path / "out", scheduler=client)
    assert os.listdir(tmp_path) == [file.name]
    with pytest.raises(jaxds.InputError, match=r"cannot read .*elsewhere.* same path"):
        cluster.Cluster(client).check([tmp_path / "elsewhere"], tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_loss_of_a_worker_changes_nothing(client, rows, tmp_path, monkeypatch):
    make, victim = partitions.make_partition, tmp_path / "victim"

    def die_once(*args, **keywords):
        made = make(*args, **keywords)
        try:
            with victim.open("x") as record:
                record.write(str(os.getpid()))
        except FileExistsError:
            return made
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(partitions, "make_partition", die_once)
    rows.write_parquet(tmp_path / "input")
    workers = client.run(os.getpid).values()
    result = jaxds.fit_stream(tmp_path / "input", tmp_path / "out", "spa-kl", scheduler=client)
    assert int(victim.read_text()) in workers
    assert_as_in_memory(tmp_path / "out", rows, result)


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can change user")
def test_workers_of_another_user(client, rows, file, tmp_path):
    jaxds.fit_stream(
        file, tmp_path / "out", "spa-kl", scheduler=client
    )  # they import all they need
    umask = os.umask(0o077)
    client.run(lambda: (os.umask(0o077), os.setegid(54321), os.seteuid(54321)))
    try:
        with tempfile.TemporaryDirectory() as name:
            os.chown(shared := Path(name), -1, 54321)
            shared.chmod(0o750)
            rows.write_csv(file := shared / "input.csv")
            fit = partial(jaxds.fit_stream, file, shared / "out", "spa-kl", scheduler=client)
            with pytest.raises(jaxds.InputError, match=r"read .*input.csv: Permission.*other user"):
                fit()
            file.chmod(0o644)
            with pytest.raises(jaxds.InputError, match=f"into {name}: Permission.*another user"):
                fit()
            shared.chmod(0o770)
            assert_as_in_memory(shared / "out", file, fit())
            assert {path.stat().st_uid for path in shared.rglob("*")} == {0}
    finally:
        os.umask(umask)
        client.run(lambda: (os.seteuid(0), os.setegid(0), os.umask(umask)))


_LOSE_SCHEDULER = """
import os, signal, sys
from jaxds.cli import main
from jaxds.stream import cluster

pid, method, skipped = int(sys.argv.pop()), sys.argv.pop(), iter(range(int(sys.argv.pop())))
original, cluster.CONNECT_SECONDS = getattr(cluster.Cluster, method), 2

def after_the_loss(*args):
    if next(skipped, None) is None:
        os.kill(pid, signal.SIGKILL)
    return original(*args)

setattr(cluster.Cluster, method, after_the_loss)
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("method", "calls"), [("_await_workers", 0), ("check", 0), ("_outcome", 0), ("map", 3)]
)
def test_a_lost_scheduler_gets_one_line(method, calls, file, tmp_path):
    contact = tmp_path / "scheduler.json"
    dask = sys.executable, "-m", "dask"
    flags = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    flags += "--scheduler-file", contact
    with (
        subprocess.Popen([*dask, "scheduler", "--port", "0", *flags]) as scheduler,
        subprocess.Popen([*dask, "worker", "--no-nanny", *flags]) as worker,
    ):
        try:
            while not (contact.exists() and contact.read_text().endswith("}")):
                assert scheduler.poll() is None
                time.sleep(0.1)
            address = json.loads(contact.read_text())["address"]
            command = "fit", file, "--scheduler", address, "--out", tmp_path / "out"
            command += str(calls), method, str(scheduler.pid)
            ended = subprocess.run(
                [sys.executable, "-c", _LOSE_SCHEDULER, *command],
                capture_output=True,
                text=True,
                timeout=120,
            )
        finally:
            scheduler.kill()
            worker.kill()
    said = f"jaxds: error: lost the connection to the Dask scheduler at {address}\n"
    assert (ended.returncode, ended.stderr) == (2, said)
    assert not list(tmp_path.rglob(".jaxds*"))


def test_the_benchmark_runs():
    rows = list(streams(quick=True))
    assert [row["Dask workers"] for row in rows] == [0, 0, 1, 2]
    assert rows[0]["error, %"] == rows[2]["error, %"] == rows[3]["error, %"] < 20


def test_no_scheduler_or_no_dask(file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        command = ["fit", str(file), "--scheduler", address, "--out", str(tmp_path / "out")]
        assert main(command) == 2
        assert f"cannot reach a Dask scheduler at {address}" in capsys.readouterr().err
        monkeypatch.setitem(sys.modules, "distributed", None)
        monkeypatch.delitem(sys.modules, cluster.__name__)
        assert main(command) == 2
        assert "pip install 'jaxds[dask]'" in capsys.readouterr().err
    assert os.listdir(tmp_path) == [file.name]

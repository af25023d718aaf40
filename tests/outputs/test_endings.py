"""However a command ends, it says why in one line and leaves the old files or the new ones."""

import errno
import io
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import jaxds
from jaxds.cli import main
from jaxds.io.files import OutputFolder
from jaxds.io.scratch import scratch_folder
from jaxds.stream.spill import keep

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, modes and limits")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
VOTE = "--method", "vote"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    task, worker = np.divmod(np.arange(900), 3)
    label = (task + (np.random.default_rng(0).random(900) < 0.2)) % 2
    path = tmp_path_factory.mktemp("input") / "labels.csv"
    pl.DataFrame({"task": task, "worker": worker, "label": label}).write_csv(path)
    return path


@pytest.fixture
def run(capsys):
    def command(*arguments, status=2):
        found, said = main(list(map(str, arguments))), capsys.readouterr().err
        assert found == status, said
        return said

    return command


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


# It stops while the results are written, with one scratch folder in --spill and one in --out.
_PAUSED = """
import signal, sys, jaxds
from jaxds.cli import main
from jaxds.stream.labels import Labels

def pause(_):
    yield b"half"
    print(flush=True)
    sys.stdin.read()

Labels.csv = pause
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.{on_hangup})
{call}
"""
_COMMAND = "sys.exit(main())"
_FUNCTION = "jaxds.fit_stream(sys.argv[2], sys.argv[-1], 'vote', spill=sys.argv[-3])"


def paused(file, folder, call, on_hangup="SIG_DFL"):
    code = _PAUSED.format(call=call, on_hangup=on_hangup)
    flags = "--stream", *VOTE, "--spill", folder, "--out", folder / "out"
    process = subprocess.Popen([sys.executable, "-c", code, "fit", file, *flags], **PIPES)
    process.stdout.readline()
    assert len(list(folder.rglob(".jaxds-*"))) == 2
    return process


@posix
@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "name", "status"),
    [
        (_COMMAND, "SIGINT", 130),
        (_COMMAND, "SIGTERM", 143),
        (_COMMAND, "SIGHUP", 129),
        (_FUNCTION, "SIGTERM", -15),  # killed by it, as the program would be without jaxds
        (_FUNCTION, "SIGHUP", -1),
    ],
)
def test_a_signal_leaves_no_hidden_folder(call, name, status, file, tmp_path):
    with paused(file, tmp_path, call) as process:
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == status
        assert b"Traceback" not in process.stderr.read()
    assert not list(tmp_path.rglob("*"))


@posix
@pytest.mark.slow
@pytest.mark.parametrize("call", [_COMMAND, _FUNCTION])
def test_an_ignored_signal_stays_ignored(call, file, tmp_path):
    with paused(file, tmp_path, call, "SIG_IGN") as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(timeout=60)
    assert process.returncode == 0
    assert (tmp_path / "out" / "labels.csv").exists()


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.default_int_handler])
def test_a_program_keeps_its_own_handler(handler, tmp_path):
    before = signal.signal(signal.SIGTERM, handler)
    try:
        with scratch_folder(tmp_path):
            assert (signal.getsignal(signal.SIGTERM) is handler) == callable(handler)
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """A folder in which nothing can be made, even by root."""
    folder, mkdir = tmp_path / "read-only", os.mkdir
    folder.mkdir()

    def refuse(path, *args, **keywords):
        if Path(path).parent == folder:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        mkdir(path, *args, **keywords)

    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr(os, "access", lambda *_: False)  # which `tempfile` asks on Windows
    return folder


@pytest.mark.parametrize("inside", ["", "new/results"])
@pytest.mark.parametrize(
    "command",
    [
        "fit FILE",
        "fit FILE --stream",
        "fit FILE --all-questions",
        "rank FILE",
        "judges FILE --people a,b",
        "predict MODEL FILE",
        "queue FILE --budget 5",
        "demo",
    ],
)
def test_a_read_only_out_is_refused_before_the_work(command, inside, run, read_only, tmp_path):
    out = read_only / inside
    # Reading either of these would be another error.
    words = [tmp_path / word if word.isupper() else word for word in command.split()]
    said = run(*words, "--out", out)
    assert said == f"jaxds: error: cannot write into {out}: Permission denied\n"


def test_a_read_only_place_for_a_stream(run, file, read_only, tmp_path):
    said = run("fit", file, "--stream", "--spill", read_only)
    assert f"into {read_only}: Permission denied. Choose a folder that may be written to" in said
    with pytest.raises(jaxds.InputError, match="read-only: Permission denied"):
        jaxds.fit_stream(tmp_path / "absent.csv", read_only)


@pytest.fixture
def lock(monkeypatch):
    """Refuse the moves that a function of the source and the target names."""

    def refuse(locked, error=None):
        def replace(source, target):
            if locked(source, target):
                raise error or PermissionError(errno.EACCES, "Permission denied")
            os.replace(source, target)

        monkeypatch.setattr(Path, "replace", replace)

    return refuse


def test_an_open_workbook_leaves_the_old_files(run, file, lock, tmp_path):
    for name in ("labels.csv", "results.xlsx", "report.html"):
        (tmp_path / name).write_text("old")
    before, workbook = contents(tmp_path), tmp_path / "results.xlsx"
    lock(lambda *paths: workbook in paths)
    said = run("fit", file, *VOTE, "--overwrite", "--out", tmp_path).splitlines()[-1]
    assert f"cannot replace {workbook}: Permission denied. If it is open" in said
    assert "close it" in said
    assert contents(tmp_path) == before


def test_an_open_workbook_leaves_every_question_as_it_was(run, file, lock, tmp_path):
    rows = pl.read_csv(file)
    rows.select("task", "worker", tone="label", topic="label").write_csv(tmp_path / "in.csv")
    out = tmp_path / "out"
    for question in ("tone", "topic"):
        (out / question).mkdir(parents=True)
        (out / question / "results.xlsx").write_text("old")
    before = contents(out)
    lock(lambda *paths: out / "topic" / "results.xlsx" in paths)
    told = run("fit", tmp_path / "in.csv", "--all-questions", *VOTE, "--overwrite", "--out", out)
    assert "close it" in told
    assert "wrote" not in told
    assert contents(out) == before


WRITERS = {"a": Path.touch, "parts/": Path.mkdir, "new": Path.touch, "z": Path.touch}


def write_files(folder, writers):
    OutputFolder(folder, overwrite=True).write(writers)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "parts").mkdir()
    for name in ("a", "parts/0", "z"):
        (tmp_path / name).write_text("old")
    return contents(tmp_path)


@pytest.mark.parametrize("error", [None, KeyboardInterrupt()])
@pytest.mark.parametrize("failing", range(8))
def test_any_move_that_fails_is_undone(failing, error, old, lock, tmp_path):
    moves = iter(range(100))
    lock(lambda *_: next(moves) == failing, error)
    with pytest.raises(KeyboardInterrupt if error else jaxds.InputError):
        write_files(tmp_path, WRITERS)
    assert contents(tmp_path) == old
    write_files(tmp_path, WRITERS)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"a", "parts", "new", "z"}


def test_an_old_file_that_cannot_return_is_kept_until_it_can(old, lock, tmp_path):
    lock(lambda _, target: target == tmp_path / "z")
    with pytest.raises(jaxds.InputError, match="Old files are in") as raised:
        write_files(tmp_path, WRITERS)
    (kept,) = tmp_path.glob(".jaxds-*/old/z")
    assert str(kept.parent) in str(raised.value)
    assert kept.read_text() == "old"
    lock(lambda *_: False)
    OutputFolder(tmp_path).check([])
    assert contents(tmp_path) == old


_KILLED = """
import os, pathlib, sys
from jaxds.io.files import OutputFolder

moves = iter(range(100))
def replace(source, target):
    os._exit(9) if next(moves) == int(sys.argv[2]) else os.replace(source, target)

pathlib.Path.replace = replace
writers = dict.fromkeys(["a", "new", "z"], pathlib.Path.touch) | {"parts/": pathlib.Path.mkdir}
OutputFolder(pathlib.Path(sys.argv[1]), overwrite=True).write(writers)
"""


def kill_at(move, folder):
    assert subprocess.run([sys.executable, "-c", _KILLED, folder, str(move)]).returncode == 9


@pytest.mark.parametrize("inside", ["", "new/results"])
@pytest.mark.parametrize("move", range(5))
def test_the_next_run_undoes_a_killed_one(move, inside, old, run, tmp_path):
    kill_at(move, tmp_path / inside)
    assert contents(tmp_path) != old
    assert "no such file" in run("fit", tmp_path / "absent.csv", "--out", tmp_path / inside)
    folders = {tmp_path / "new", tmp_path / "new" / "results"} if inside else set()
    assert contents(tmp_path) == old | dict.fromkeys(folders, False)


def test_a_file_that_was_edited_after_a_killed_run_stays(old, run, tmp_path):
    kill_at(4, tmp_path)
    (tmp_path / "a").write_text("answers")
    run("fit", tmp_path / "absent.csv", "--out", tmp_path)
    assert contents(tmp_path) == old | {tmp_path / "a": b"answers"}


@posix
def test_only_the_scratch_folders_of_a_dead_run_are_removed(run, file, tmp_path):
    again = "fit", file, *VOTE, "--out", tmp_path / "other"
    with paused(file, tmp_path, _COMMAND) as process:
        run(*again, status=0)
        assert len(list(tmp_path.rglob(".jaxds-*"))) == 2
        process.kill()
    run(*again, status=0)
    assert not list(tmp_path.rglob(".jaxds-*"))


@posix
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('ulimit -f 1; "$@" > table', "cannot write the output: File too large"),
        ('"$@" >&-', "cannot write the output: Bad file descriptor"),
        ('ulimit -f 1; "$@" --out out', "cannot write into out: File too large"),
        ('ulimit -f 1; "$@" --stream --spill .', "temporary files into .*: File too large"),
        ('ulimit -f 0; "$@" > table 2>&1', None),
    ],
)
def test_a_limit_on_the_output_gets_one_line(line, message, file, tmp_path):
    command = "sh", "-c", line, "sh", sys.executable, "-m", "jaxds", "fit", file, *VOTE
    ended = subprocess.run(command, cwd=tmp_path, text=True, **PIPES)
    assert ended.returncode == 2, ended.stderr
    assert "Traceback" not in ended.stderr
    assert re.search(f"jaxds: error: .*{message}.*\n$" if message else "^$", ended.stderr)
    assert not list(tmp_path.rglob(".jaxds*"))


@pytest.mark.parametrize("code", [errno.EFBIG, errno.EDQUOT, errno.EIO])
@pytest.mark.parametrize("command", ["fit FILE --method vote", "diagnose FILE", "--help"])
def test_any_failure_to_print_gets_one_line(command, code, run, file, monkeypatch):
    class Failing(io.RawIOBase):
        def writable(self):
            return True

        def write(self, _):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Failing()))
    said = run(*(file if word == "FILE" else word for word in command.split()))
    assert said.endswith(f"jaxds: error: cannot write the output: {os.strerror(code)}\n")


@posix
@pytest.mark.parametrize(
    ("parent", "shared", "folder", "file"),
    [(0o770, True, 0o770, 0o640), (0o1777, True, 0o1777, 0o644), (0o1777, False, 0o700, 0o600)],
)
def test_only_a_shared_scratch_folder_follows_its_parent(parent, shared, folder, file, tmp_path):
    tmp_path.chmod(parent)
    with scratch_folder(tmp_path, shared) as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) & ~stat.S_ISGID == folder
        assert stat.S_IMODE(keep(b"", scratch).stat().st_mode) == file


def test_no_folder_is_made_before_all_files_are_complete(lock, tmp_path):
    def write(path):
        assert not (tmp_path / "out").exists()  # so a signal leaves none
        path.touch()

    write_files(tmp_path / "out", {"first/a": Path.touch, "second/a": write})
    assert (tmp_path / "out" / "first" / "a").exists()
    lock(lambda *_: True)
    with pytest.raises(jaxds.InputError):
        write_files(tmp_path / "new" / "deeper", {"a": Path.touch})
    assert not (tmp_path / "new").exists()

"""Loading by name: from a folder, and from a server of our own on the loopback interface."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import jaxds
from jaxds import datasets
from jaxds.datasets import crowd as fetch

PINNED = fetch.checksums()
LABELS = "item,worker,label\n7,10,1\n7,9,0\n3,10,1\n7,10,1\n3,9,1\n3,9,0\n"
TRUTH = "item,truth\n7,0\n99,1\n"
HEADER = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
    "capital-gain,capital-loss,hours-per-week,native-country,income"
)
PERSON = (
    "39, State-gov, 77516, Bachelors, 13, Never-married, ?, Own-child, White, Male, 0, 0, 40, ?"
)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It stands in for the public host. `publish` adds a file, and by default pins its checksum."""
    root, registry = tmp_path / "served", dict(PINNED)
    root.mkdir()
    http = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(fetch, "HOST", f"http://127.0.0.1:{http.server_port}/")
    monkeypatch.setattr(fetch, "checksums", lambda: registry)
    monkeypatch.setenv("JAXDS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("JAXDS_DATA", raising=False)

    def publish(ending, text, pin=True):
        (path,) = (path for path in registry if path.endswith(ending))
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())
        if pin:
            registry[path] = hashlib.sha256(text.encode()).hexdigest()

    def stop():
        http.shutdown()
        http.server_close()

    http.publish, http.stop = publish, stop
    yield http
    stop()


def test_a_set_is_downloaded_once_and_then_needs_no_network(server):
    server.publish("dog/label.csv", LABELS)
    server.publish("dog/truth.csv", TRUTH)
    datasets.load("dog")
    server.stop()
    data, truth = datasets.load("dog")
    assert (data.tasks, data.workers, data.classes) == ((3, 7), (9, 10), (0, 1))
    assert data.answer.tolist() == [1, 0, 1, 1, 0]  # without the exact repeat
    assert data.share.tolist() == [1, 1, 1, 0.5, 0.5]
    assert truth.tolist() == [-1, 0]
    assert truth.dtype == np.int32


def test_a_file_with_another_checksum_is_discarded(server, tmp_path):
    server.publish("dog/label.csv", LABELS, pin=False)
    with pytest.raises(jaxds.InputError, match="does not match its checksum"):
        datasets.load("dog")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_without_a_network_the_message_says_what_to_do(server):
    server.stop()
    with pytest.raises(jaxds.InputError, match=r"set JAXDS_DATA to a folder that holds rte/labels"):
        datasets.load("rte")
    with pytest.raises(jaxds.InputError, match=r"JAXDS_DATA .* uci/adult\.csv\.gz"):
        datasets.load_uci("adult")


def test_a_folder_takes_precedence_and_its_mistakes_are_named(server, tmp_path, monkeypatch):
    server.publish("dog/label.csv", LABELS)
    server.publish("dog/truth.csv", TRUTH)
    monkeypatch.setenv("JAXDS_DATA", str(tmp_path / "own"))
    with pytest.raises(jaxds.InputError, match="not a folder"):
        datasets.load("dog")
    (folder := tmp_path / "own" / "dog").mkdir(parents=True)
    assert datasets.load("dog").data.tasks == (3, 7)
    (folder / "truth.csv").write_text("task,label\n5,1\n")
    (folder / "labels.csv").write_text("task,worker,label\n5,0,1\n")
    assert datasets.load("dog").data.tasks == (5,)
    for rows, problem in (
        ("5,0,cat", "whole numbers"),
        ("5,0,", "whole numbers"),
        ("5,0,0", "class"),
    ):
        (folder / "labels.csv").write_text(f"task,worker,label\n{rows}\n")
        with pytest.raises(jaxds.InputError, match=problem):
            datasets.load("dog")


@pytest.mark.parametrize("comment", ["", "|1x3 Cross validator\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_adults_two_files_are_joined_without_their_headers(server, comment, newline):
    server.publish("adult.data", f"{HEADER}\n{PERSON}, <=50K\n\n".replace("\n", newline))
    server.publish("adult.test", f"{HEADER}\n{comment}{PERSON}, >50K.\n\n".replace("\n", newline))
    table = datasets.load_uci("adult")
    assert table["class"].to_list() == ["<=50K", ">50K"]
    assert table.row(1)[:3] == (39, "State-gov", 77516)


def test_every_set_has_a_credit_and_an_unknown_name_is_refused():
    assert len(datasets.CROWD) == 18
    assert all("github.com/" in datasets.credit(name) for name in datasets.CROWD + datasets.UCI)
    for function in (datasets.load, datasets.load_uci, datasets.credit):
        with pytest.raises(jaxds.InputError, match="choose"):
            function("cat")


def test_the_originals_meet_the_pinned_checksums_and_load_as_the_folder_does(
    data_dir, server, monkeypatch
):
    folder = Path(data_dir)
    for own, original, header in (("labels", "label", "worker,label"), ("truth", "truth", "truth")):
        rows = (folder / "web" / f"{own}.csv").read_text().partition("\n")[2]
        server.publish(f"web/{original}.csv", f"item,{header}\n{rows}", pin=False)
    rows = gzip.decompress((folder / "uci/mushroom.csv.gz").read_bytes()).decode().splitlines()[1:]
    server.publish("lepiota.data", "".join(f"{row[-1]},{row[:-2]}\n" for row in rows), pin=False)
    rows = gzip.decompress((folder / "uci/nursery.csv.gz").read_bytes()).decode().splitlines()[1:]
    server.publish("nursery.data", "\r\n".join([*rows, "", ""]), pin=False)
    web = datasets.load("web")
    mushroom, nursery = datasets.load_uci("mushroom"), datasets.load_uci("nursery")

    monkeypatch.setenv("JAXDS_DATA", str(folder))
    assert (web.data.shape, len(web.data), np.sum(web.truth >= 0)) == ((2665, 177, 5), 15567, 2653)
    np.testing.assert_array_equal(web.data.answer, datasets.load("web").data.answer)
    assert mushroom.equals(datasets.load_uci("mushroom"))
    assert nursery.equals(datasets.load_uci("nursery"))

"""Partitions hold what `jaxds.read` reads, and the same mistakes get the same messages."""

import gzip
import lzma

import jax
import numpy as np
import polars as pl
import pytest

import jaxds
from jaxds.io.read import make_options
from jaxds.io.read.names import id_key
from jaxds.moments import pairs
from jaxds.stream import partitions
from jaxds.stream.scatter import id_keys
from jaxds.stream.sources import open_files
from jaxds.stream.spill import local


@pytest.fixture
def stream(tmp_path):
    with local() as runner:
        yield lambda source, **reading: partitions.partition(
            open_files(source, make_options(**reading)), runner, tmp_path
        )


def causes(messages):
    """Without the commands that were tried, which needs the labels in memory."""
    return [str(message).partition("\n")[0] for message in messages]


def assert_same(parts, data):
    """Compare through the sample, which on so few labels is all of them."""
    found, order = parts.sample.data, np.argsort(data.task, kind="stable")
    assert found.tasks == tuple(map(str, data.tasks))
    assert (found.workers, found.classes) == (data.workers, data.classes)
    for name in ("task", "worker", "answer"):
        np.testing.assert_array_equal(getattr(found, name), getattr(data, name)[order])
    shares = (np.ones(len(data)) if x.share is None else x.share for x in (found, data))
    np.testing.assert_array_equal(next(shares), next(shares)[order])
    assert (parts.labels, parts.repeated) == (len(data), data.count_repeats())
    assert sorted(found.notes) == sorted(data.notes)
    assert causes(found.warnings) == causes(data.warnings)


def at_every(rows, step, **cells):
    chosen = pl.int_range(pl.len()) % step == step - 1
    rows = rows.cast(pl.String)
    return rows.with_columns(
        pl.when(chosen).then(value).otherwise(name).alias(name) for name, value in cells.items()
    )


def untidy(rows):
    rows = at_every(rows, 7, label=pl.col("label").str.to_uppercase())
    rows = at_every(rows, 11, task=pl.col("task") + " ", worker=" " + pl.col("worker"))
    rows = at_every(rows, 13, task=pl.col("task").str.replace("1", "１"))
    rows = at_every(at_every(rows, 17, label=pl.lit("")), 19, label=pl.lit("NA"))
    return at_every(rows, 2000, label=pl.lit("error"), task=pl.lit("e\u0301"))


def with_remarks(rows, remark):
    return rows.with_columns(remark=pl.lit(remark))


TEXTS = {
    "plain": lambda rows: rows.write_csv().encode(),
    "grouped by worker": lambda rows: rows.sort("worker").write_csv().encode(),
    "tabs": lambda rows: rows.write_csv(separator="\t").encode(),
    "gzip": lambda rows: gzip.compress(rows.write_csv().encode()),
    "xz": lambda rows: lzma.compress(rows.write_csv().encode()),
    "no header": lambda rows: rows.write_csv(include_header=False).encode(),
    "untidy": lambda rows: untidy(rows).write_csv().encode(),
    "excel": lambda rows: (
        "\ufeffsep=;\r\nSurvey\r\n"
        + rows.write_csv(separator=";", line_terminator="\r\n", quote_style="always")
        + "Total;;2400\r\n"
    ).encode(),
    "joined": lambda rows: "".join(x.write_csv() for x in rows.iter_slices(500)).encode(),
    "line breaks": lambda rows: with_remarks(rows, 'a\n"b",\nc').write_csv().encode(),
    "stray quotes": lambda rows: (
        with_remarks(rows, "a\nb").write_csv().replace(",w3,", ',w3",').encode()
    ),
    "a late padded id": lambda rows: (rows.write_csv() + "007,w1,cat\n+7,w1,cat\n").encode(),
    "a huge id": lambda rows: (rows.write_csv() + f"{2**63},w1,cat\n").encode(),
    "late windows": lambda rows: (rows.write_csv() + "né,w1,cat\n").encode("cp1252"),
    "task in two columns": lambda rows: (
        rows.unique(["task", "worker"], maintain_order=True)
        .select("worker", "label", query=pl.col("task") // 100, passage=pl.col("task") % 100)
        .write_csv()
        .encode()
    ),
    "worker first": lambda rows: (
        rows.select("worker", "task", "label").write_csv(include_header=False).encode()
    ),
    "a failure": lambda rows: at_every(rows, 9, label=pl.lit("Timeout")).write_csv().encode(),
    "other names": lambda rows: (
        rows.with_row_index("id").rename({"task": "image", "worker": "rater"}).write_csv().encode()
    ),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(form, rows, file, stream):
    file.write_bytes(TEXTS[form](rows))
    parts = stream(file)
    assert len(parts.parts) > 2
    assert_same(parts, jaxds.read(file))


@pytest.mark.parametrize(
    "reading",
    [
        {"classes": ["eel", "cat", "fox"]},
        {"missing": ["NA", "dog"], "repeats": "first"},
        {"merge": False, "repeats": "last"},
        {"task": ["task", "remark"], "repeats": "all"},
        {"one_label": "cat"},
    ],
    ids=str,
)
def test_options(reading, rows, file, stream):
    with_remarks(untidy(rows), "x|y").write_csv(file)
    assert_same(stream(file, **reading), jaxds.read(file, **reading))


def test_tasks_with_one_hash_stay_apart(file, stream, monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda ids, *_: (ids % 3).cast(pl.UInt64))
    assert_same(stream(file), jaxds.read(file))


def test_a_partition_with_no_answer(rows, file, stream):
    at_every(rows, 1, label=pl.when(pl.col("task") == "5").then("label")).write_csv(file)
    assert_same(stream(file), jaxds.read(file))


def test_several_files_of_several_formats(rows, tmp_path, stream):
    files = [tmp_path / "a.csv", tmp_path / "b.tsv", tmp_path / "c[1].parquet"]
    rows[:900].write_csv(files[0])
    rows[900:1500].select(answer="label", item="task", rater="worker").write_csv(
        files[1], separator="\t"
    )
    rows[1500:].cast(pl.String).write_parquet(files[2])
    assert_same(stream(files), jaxds.read(files))


@pytest.mark.slow
def test_folders_of_parquet(rows, tmp_path, stream):
    plain, hive = tmp_path / "plain", tmp_path / "hive"
    plain.mkdir()
    for number, part in enumerate(rows.iter_slices(200)):
        part.write_parquet(plain / f"part.{number}.parquet")
    (plain / "_SUCCESS").touch()
    assert_same(stream(plain), jaxds.read(rows))
    assert_same(stream(plain), jaxds.read(plain))
    for (worker,), part in rows.group_by("worker"):
        (hive / f"worker={worker}").mkdir(parents=True)
        part.drop("worker").write_parquet(hive / f"worker={worker}" / "0.parquet")
    assert_same(stream(hive), jaxds.read(rows.sort("worker", maintain_order=True)))
    rows.rename({"label": "answer"}).write_parquet(plain / "part.99.parquet")
    with pytest.raises(jaxds.InputError, match="differ in their columns"):
        stream(plain)


@pytest.mark.parametrize("line", [",w1,cat", "7, ,cat", "7,w1,cat,dog", '7,w1,"cat'])
def test_a_late_mistake_is_placed(line, rows, file, stream):
    file.write_text(
        f"{rows[:2000].write_csv()}{line}\n{rows[2000:].write_csv(include_header=False)}"
    )
    with pytest.raises(jaxds.InputError, match="line 2,002") as whole:
        jaxds.read(file)
    with pytest.raises(jaxds.InputError) as streamed:
        stream(file)
    assert causes([streamed.value]) == causes([whole.value])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"task,worker,label\n", "holds no answers"),
        (b"task,worker,label\n1,a,\n", "holds no answers"),
        (
            gzip.compress(b"task,worker,label\n" + b"1,a,x\n" * 9000, mtime=0)[:-9],
            "damaged or incomplete",
        ),
        (b"PAR1" + bytes(50), "damaged or incomplete Parquet"),
    ],
    ids=range(5),
)
def test_useless_files(content, message, file, stream):
    file.write_bytes(content)
    with pytest.raises(jaxds.InputError, match=message):
        stream(file)


@pytest.mark.parametrize("form", ["{}", "{}a", "e{}", "a{}a"])
@pytest.mark.slow
def test_keys_of_a_column_are_those_of_its_names(form):
    names = [form.format(chr(code)) for code in (*range(0xD800), *range(0xE000, 0x10000))]
    assert id_keys(pl.Series(names, dtype=pl.String)).to_list() == list(map(id_key, names))


@pytest.mark.parametrize(
    ("repeats", "limit"),
    [("share", None), ("all", None), ("first", None), ("share", "_TABLE"), ("share", "_SHALLOW")],
)
@pytest.mark.slow
def test_moments_in_every_way_of_counting(repeats, limit, file, stream, monkeypatch):
    expected = jaxds.cooccurrence(jaxds.read(file, repeats=repeats))
    if limit:
        monkeypatch.setattr(pairs, limit, 0)
    with jax.enable_x64(False):
        found = stream(file, repeats=repeats).moments
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), found, expected)


def test_the_sample_depends_only_on_the_names(rows, file, stream, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_LABELS", 500)
    one = stream(file).sample.data
    monkeypatch.setattr(partitions, "PARTITION_LABELS", 300)
    rows.reverse().write_parquet(file)
    assert set(stream(file).sample.data.tasks) == set(one.tasks)
    assert 350 < len(one) < 650
    assert len(one) == rows["task"].cast(pl.String).is_in(one.tasks).sum()

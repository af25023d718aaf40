"""`jaxds rank` on the layouts that comparisons come in, and `jaxds fit` pointing to it."""

import io
import shlex
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import jaxds
from experiments import ranking as experiment
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ROWS = experiment.simulate(0, prompts=12, rows=8, items=5, shown=5, workers=4).with_columns(
    pl.format("m{}", side).alias(side) for side in ("left", "right")
)
LEFT = pl.col("label") == "left"
WON, LOST = (pl.when(LEFT).then(a).otherwise(b) for a, b in (("left", "right"), ("right", "left")))
WINS = dict(ROWS.group_by(WON).len().rows())


def said(left, right):
    return pl.when(LEFT).then(pl.lit(left)).otherwise(pl.lit(right))


LAYOUTS = {
    "plain": ROWS,
    "no workers": ROWS.select("left", "right", "label"),
    "crowd-kit": ROWS.select("worker", "left", "right", label=WON),
    "winners": ROWS.select(Winner=WON, Loser=LOST),
    "winners and workers": ROWS.select("worker", "prompt", winner=WON, loser=LOST),
    "counts": ROWS.group_by(winner=WON, loser=LOST, maintain_order=True).len("count"),
    "any names": ROWS.select("worker", one="left", other="right", answer=WON),
    "arena": ROWS.select(
        response_a=pl.lit("yes"),
        response_b=pl.lit("no"),
        model_a="left",
        model_b="right",
        winner=said("model_a", "model_b"),
        judge="worker",
    ),
    "marks": ROWS.select(
        model_a="left", model_b="right", winner_model_a=LEFT, winner_model_b=~LEFT
    ),
    "verdicts": ROWS.select(
        system1="left", system2="right", verdict=said("[[A>>B]]", "B is better")
    ),
    "numbers": ROWS.select(first="left", second="right", choice=said(1, 2)),
}


def run(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def wins(table):
    return dict(table.select("item", "wins").rows())


def follow(capsys, path):
    """What the command prints that `jaxds fit` offers."""
    lines = run(capsys, "fit", path, "--method", "vote")[2].splitlines()
    (command,) = (line for line in lines if line.startswith("jaxds rank"))
    status, printed, _ = run(capsys, *shlex.split(command)[1:])
    assert status == 0
    return pl.read_csv(io.StringIO(printed))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_offers_a_command_that_reads_each_layout(layout, tmp_path, capsys):
    LAYOUTS[layout].write_csv(path := tmp_path / "my rows.csv", separator=";")
    assert wins(follow(capsys, path)) == WINS


@pytest.mark.parametrize("name", ["sp2024", "lightfield"])
def test_fit_offers_it_on_real_sets(name, data_dir, capsys):
    found = follow(capsys, data_dir / "comparisons" / name / "comparisons.csv.gz")
    assert set(found["item"]) == set(experiment.load(name)[1]["item"])


def test_fit_offers_it_for_two_systems_and_still_reads_each_question():
    rows = ROWS.select("prompt", "worker", "label", model_a=pl.lit("new"), model_b=pl.lit("old"))
    assert any(
        "\njaxds.rank(data)\n    reads 96 comparisons" in warning
        for warning in jaxds.read(rows).warnings
    )
    two = rows.with_columns(vote=said("a", "b"), rating=pl.col("prompt") % 3).drop("label")
    assert set(jaxds.read_questions(two)) == {"vote", "rating"}


def test_pairs_that_are_only_labelled_are_no_ranking():
    task = np.arange(30).repeat(3)
    columns = {"task": task, "worker": np.arange(90) % 3, "label": np.array(["a", "b"])[task % 2]}
    data = jaxds.read(pl.DataFrame(columns | {"text_a": task + 100, "text_b": task + 200}))
    assert not any("rank" in warning for warning in data.warnings)


def test_several_files_are_one_table_whose_file_can_be_the_worker(tmp_path):
    for (worker,), rows in ROWS.group_by("worker"):
        rows.drop("worker").write_csv(tmp_path / f"{worker}.csv")
    ranking = jaxds.rank(tmp_path, worker="file")
    assert (wins(ranking.items), len(ranking.workers)) == (WINS, 4)


def test_zero_and_one_must_be_explained():
    rows = pl.concat([ROWS.filter(LEFT)] * 9 + [ROWS]).with_columns(label=said(1, 0))
    with pytest.raises(jaxds.InputError, match=r"'label' has 0, which is no item.*--outcomes"):
        jaxds.rank(rows)
    assert wins(jaxds.rank(rows.tail(len(ROWS)), outcomes=[1, 0]).items) == WINS


def test_items_that_are_named_as_sides_are_told_from_those():
    rows = pl.DataFrame({"left": list("ABCB"), "right": list("BCAA")})
    for labels, expected in ("ABCB", [1, 2, 1]), ("BAAB", [1, 2, 1]), ("AAAB", [2, 1, 1]):
        found = jaxds.rank(rows.with_columns(label=np.array(list(labels)))).items
        assert found.sort("item")["wins"].to_list() == expected


def test_rows_that_say_nothing_are_skipped_and_counted(tmp_path, capsys):
    odd = "0,0,m0,m1,Tie (bothbad)\n0,0,m0,m1,ERROR\n0,0,m0,,left\n0,0,m1, m1 ,left\n,,,,\n"
    (path := tmp_path / "rows.csv").write_text(ROWS.write_csv() + odd)
    _, printed, told = run(capsys, "rank", path)
    table = pl.read_csv(io.StringIO(printed))
    assert (wins(table), table["ties"].sum()) == (WINS, 2)
    assert f"warning: skipped 1 row. {path}, line 99: 'label' has 'ERROR'" in told
    assert f"1 row with an empty cell, first at {path}, line 100" in told
    assert f"1 row of an item against itself, first at {path}, line 101" in told


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("task,worker,label\n1,ann,cat\n", "", "which two columns hold the items"),
        ("left,right,note\na,b,c\n", "", "no column that says who won"),
        ("left,right,label\n", "", "no rows of data"),
        ("left,right,label\na,a,a\n", "", "no row with two different items"),
        ("left,right,label\nx,y,good\n", "", "line 2: 'label' has 'good'"),
        ("left,right,label\nx,y,x\n", "--left left", "left and right together"),
        ("left,right,label\nx,y,x\n", "--cluster day", "no column 'day'"),
        ("left,right,label,n_a,n_b\nx,y,x,1,?\n", "--covariate n", "line 2: the covariate 'n_b'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(text, flags, cause, tmp_path, capsys):
    (path := tmp_path / "rows.csv").write_text(text)
    status, printed, told = run(capsys, "rank", path, "--out", tmp_path / "out", *flags.split())
    assert (status, printed, (tmp_path / "out").exists()) == (2, "", False)
    assert cause in told


def test_out_has_the_tables_and_a_picture_in_which_names_stay_text(tmp_path, capsys):
    names = {"m0": "<script>&\x01", "m1": "=1+1"}
    ROWS.with_columns(pl.col("left", "right").replace(names)).write_csv(path := tmp_path / "in.csv")
    told = run(capsys, "rank", path, "--out", tmp_path)[2]
    table = pl.read_csv(tmp_path / "ranking.csv")
    assert wins(table) == {names.get(item, item): won for item, won in WINS.items()}
    assert pl.read_csv(tmp_path / "ranking-workers.csv")["comparisons"].sum() == len(ROWS)
    assert "would run '=1+1' as a formula" in told
    picture = ElementTree.parse(tmp_path / "ranking.svg")
    assert "<script>& " in [x.text for x in picture.iterfind("{*}text")]
    dots = [float(x.get("cx")) for x in picture.iterfind("{*}circle")]
    assert np.corrcoef(dots, table["score"])[0, 1] == pytest.approx(1, abs=1e-4)

"""Comparisons in exports, as weights, in several columns, and with verdicts that are unclear."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import jaxds
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
FILES = Path(__file__).parent / "fixtures" / "refused"


@pytest.fixture
def rank(capsys, tmp_path):
    """Rank a fixture or a text. Return the table, or else the commands that the refusal offers."""

    def run(source, *flags):
        if "\n" in str(source):
            (path := tmp_path / "rows.csv").write_text(source)
        else:
            path = FILES / source
        status, (printed, run.said) = main(["rank", str(path), *flags]), capsys.readouterr()
        if status == 0:
            return pl.read_csv(io.StringIO(printed))
        assert (status, printed) == (2, "")
        offered = re.findall(r"^jaxds rank (.*)\n    reads ", run.said, re.MULTILINE)
        return [shlex.split(line)[1:] for line in offered]

    return run


def record(table):
    return {item: tuple(rest) for item, *rest in table["item", "wins", "ties", "losses"].rows()}


# The scores are those of plain Bradley-Terry, the best item first.
@pytest.mark.parametrize(
    ("name", "flags", "sizes", "scores"),
    [
        ("both_orders.jsonl", "--label g1_winner,g2_winner", (240, 1), [1, 0.14, -0.33, -0.81]),
        ("win_probabilities.csv", "", (20, 1), [1.07, 0.27, 0.08, -0.45, -0.97]),
        ("win_matrix.csv", "", (140, 1), [0.96, 0.53, 0.2, -0.66, -1.03]),
        ("item_spellings.csv", "", (120, 1), [1.06, 0.12, -0.23, -0.95]),
        ("mturk_comparisons.csv", "", (300, 3), [1, 0.4, -0.3, -1]),
        ("toloka_comparisons.tsv", "", (300, 3), [1, 0.4, -0.3, -1]),
    ],
)
def test_a_file_gives_the_scores_of_its_comparisons(name, flags, sizes, scores, rank):
    if flags:
        assert rank(name)[0] == flags.split()
    np.testing.assert_allclose(rank(name, *flags.split())["score"], scores, atol=0.16)
    assert rank.said.startswith(f"{sizes[0]} comparisons, {len(scores)} items, {sizes[1]} worker")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("rank-marks.csv", (40, 0, 10)),
        ("rank-tie.csv", (0, 40, 10)),
        ("model_a,model_b,winner_model_a,winner_model_b\np,q,x,\np,q,x,\np,q,,x\n", (2, 0, 1)),
        ("model_a,model_b,winner_a,winner_b\np,q,0.9,0.1\nq,p,0.2,0.8\n", (2, 0, 0)),
        ("left,right,winner_left,winner_right,winner_tie\np,q,0,0,1\np,q,1,0,0\n", (1, 1, 0)),
        ("left,right,winner,tie\np,q,,yes\np,q,left,no\n", (1, 1, 0)),
        ("player1,player2,win1,win2\np,q,7,3\n", (7, 0, 3)),
        ("home.team,away.team,home.wins,away.wins,draws\np,q,4,1,2\nq,p,1,2,0\n", (6, 2, 2)),
        ("left,right,left_wins,right_wins\np,q,2.5,1.5\n", (2, 1, 1)),
        ("left,right,prob_right_wins\np,q,0.2\nq,p,0.7\n", (2, 0, 0)),
        ("left,right,a_won,count\np,q,1,5\np,q,0,2\n", (5, 0, 2)),
        ("item,r,q,p\np,1,3,-\nq,2,-,4\nr,-,0,2\n", (4, 0, 6)),
        ("item,R,Q,P\np,1,3,-\n,,,\nq,2,-,4\nr,-,0,2\n", (4, 0, 6)),
        ("left;right;p_left_wins\np;q;0,875\nq;p.;0,125\np;q;0,625\n", (3, 0, 0)),
        ("left,right,winner,ASSIGNMENT STATUS\np,q,p,Approved\np,q,q,Rejected\n", (1, 0, 0)),
        ("model_x,model_y,winner\np,q,X\np,q,X\np,q,Y\n", (2, 0, 1)),
    ],
)
def test_marks_probabilities_and_counts_of_wins(source, expected, rank):
    assert record(rank(source))["p"] == expected


def test_a_probability_counts_by_its_size(rank):
    rows = "left,right,strength\n" + "p,q,{0}\nq,p,{1}\n" * 200
    varied = "left,right,strength\n" + "".join(f"p,q,0.{x}\n" for x in range(1, 10))
    assert rank(varied) == [["--wins", "strength"]]
    for share in (0.6, 0.9):
        scores = rank(rows.format(share, round(1 - share, 1)), "--wins", "strength")["score"]
        assert scores[0] - scores[1] == pytest.approx(np.log(share / (1 - share)), abs=0.03)


@pytest.mark.parametrize(
    ("source", "first", "offers", "item", "expected"),
    [
        ("rank-yes.csv", "--outcomes Y,N", 2, "new", (18, 0, 2)),
        ("rank-ab.csv", "--outcomes A,B", 2, "A", (36, 0, 4)),
        (
            "left,right,label\n" + "p,q,1\n" * 20 + "p,q,X\np,q,2\n",
            "--outcomes 1,2,X",
            1,
            "p",
            (20, 1, 1),
        ),
        ("home,away,result\np,q,A\np,q,D\np,q,H\nq,p,A\n", "--outcomes H,A,D", 1, "p", (2, 1, 1)),
        ("left,right,label\np,q,0\np,q,0\np,q,1\n", "--outcomes 0,1", 2, "p", (2, 0, 1)),
        ("left,right,label\np,q,W\np,q,W\np,q,L\n", "--outcomes W,L", 2, "p", (2, 0, 1)),
        ("winner,loser,n\np,q,7\nq,p,3\n", "--frequency n", 2, "p", (7, 0, 3)),
        (
            "left,right,ann,bob\np,q,left,left\nq,p,right,tie\n",
            "--label ann,bob",
            3,
            "p",
            (3, 1, 0),
        ),
    ],
)
def test_an_unclear_verdict_is_refused_with_its_choices(
    source, first, offers, item, expected, rank
):
    choices = rank(source)
    assert (choices[0], len(choices)) == (first.split(), offers)
    assert record(rank(source, *choices[0]))[item] == expected


def test_a_second_column_of_verdicts_is_pointed_out(rank):
    rows = "left,right,winner,winner_swapped\np,q,left,right\np,q,left,left\n"
    assert record(rank(rows))["p"] == (2, 0, 0)
    assert "--label winner,winner_swapped" in rank.said


def test_goals_are_not_offered_as_verdicts(rank):
    rows = "".join(f"p,q,{a},{b}\n" for a, b in ("12", "21", "12", "21", "03", "30"))
    assert rank(f"home,away,home_goals,away_goals\n{rows}") == []


def test_values_that_could_be_sides_can_be_declared_items(rank):
    assert record(rank("rank-ab.csv", *rank("rank-ab.csv")[1]))["A"] == (20, 0, 20)


def test_draws_written_as_x_are_ties(rank):
    (choice,) = rank("one_x_two.csv")
    assert rank("one_x_two.csv", *choice)["ties"].sum() == 2 * 79


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("winner,loser,tie\np,q,no\np,q,perhaps\n", "line 3: the column 'tie' has 'perhaps'"),
        ("left,right,p_left_wins\np,q,0.5\np,q,70\n", "line 3: the column 'p_left_wins' has '70'"),
        ("left,right,winner1,winner2\np,q,1,2\n", "line 2: the column 'winner2' has '2'"),
        ("left,right,p_left,p_right\np,q,0.5,0.2\n", "line 2: .* must add up to 1"),
        ("left,right,wins_left,wins_right\np,q,2000000000,2000000000\n", "GB of memory"),
    ],
)
def test_a_weight_that_makes_no_sense_is_refused(text, cause, rank):
    assert rank(text) == []
    assert re.search(cause, rank.said)


def test_spellings_stay_apart_where_a_row_compares_them_or_on_request(rank):
    assert len(rank("left,right,label\nab,Ab,Ab\nab,c,ab\n")) == 3
    assert len(rank("left,right,label\n1.1,c,left\n1.10,c,left\n")) == 3
    assert len(rank("item_spellings.csv", "--no-merge")) == 5


def test_each_column_of_verdicts_is_a_worker_where_none_is_named():
    rows = pl.DataFrame({"left": ["p", "q"], "right": ["q", "p"], "ann": "left", "bob": "p"})
    workers = jaxds.rank(rows, label=["ann", "bob"]).workers
    assert dict(workers["worker", "comparisons"].rows()) == {"ann": 2, "bob": 2}


def test_the_pairwise_control_of_label_studio():
    def answer(who, side, cancelled=False):
        result = {"from_name": "best", "type": "pairwise", "value": {"selected": side}}
        return {"completed_by": who, "was_cancelled": cancelled, "result": [result]}

    given = [answer(1, "left"), answer(2, "left"), answer(3, "right", cancelled=True)]
    tasks = [{"id": 1, "data": {"model_a": "p", "model_b": "q"}, "annotations": given}]
    assert record(jaxds.rank(tasks).items)["p"] == (2, 0, 0)

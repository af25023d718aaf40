"""`jaxds.compat` beside the installed crowd-kit."""

import numpy as np
import pytest

pd = pytest.importorskip("pandas")
theirs = pytest.importorskip("crowdkit.aggregation")

from jaxds import compat  # noqa: E402
from jaxds.datasets.crowd import CROWD  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::crowdkit")]
NAMES = "DawidSkene", "OneCoinDawidSkene", "MajorityVote"
ATTRIBUTES = "labels_", "probas_", "priors_", "errors_", "skills_", "loss_history_"
SKILLS = pd.Series({f"w{at}": 0.3 + at**1.5 / 7 for at in range(6)})


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=60)
    rows = [
        (f"t{task}", f"w{worker}", "zxy"[label if rng.random() < 0.7 else rng.integers(3)])
        for task, label in enumerate(truth)
        for worker in rng.choice(6, 4)  # with replacement, so some answer twice
    ]
    rows.append(("t0", "rare", "x"))
    table = pd.DataFrame(rows, columns=["task", "worker", "label"])
    return table.sample(frac=1, random_state=0).assign(ignored=1)


@pytest.fixture
def initial(frame):
    """Counts for every worker and answer, in an order of their own."""
    levels = [sorted(set(frame["worker"])), list("xyz")]
    index = pd.MultiIndex.from_product(levels, names=["worker", "label"])
    counts = np.random.default_rng(1).integers(1, 9, (21, 3)) + 9 * np.tile(np.eye(3), (7, 1))
    return pd.DataFrame(counts, index, list("xyz")).sample(frac=1, random_state=0)


def fit_both(name, frame, settings=None, **arguments):
    return (
        getattr(package, name)(**settings or {}).fit(frame.copy(), **arguments)
        for package in (compat, theirs)
    )


def assert_same(ours, reference, *, any_order=False):
    for name in filter(lambda name: hasattr(reference, name), ATTRIBUTES):
        found, expected = getattr(ours, name), getattr(reference, name)
        if isinstance(expected, pd.DataFrame):
            pd.testing.assert_frame_equal(found, expected, atol=1e-7, check_like=any_order)
        elif isinstance(expected, pd.Series):
            pd.testing.assert_series_equal(found, expected, atol=1e-7, check_like=any_order)
        else:
            assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["text", "integers", "booleans", "empty"])
def test_attributes_match(name, kind, frame):
    frame = {
        "text": frame,
        "integers": frame.apply(lambda column: 100 - pd.factorize(column)[0]),
        "booleans": frame.assign(label=frame["label"] == "x"),
        "empty": frame[:0],
    }[kind]
    ours, reference = fit_both(name, frame)
    assert_same(ours, reference)
    pd.testing.assert_series_equal(type(ours)().fit_predict(frame), ours.labels_)
    pd.testing.assert_frame_equal(type(ours)().fit_predict_proba(frame), ours.probas_)


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("settings", [{"n_iter": 0}, {"n_iter": 2}, {"tol": 1e-2}, {"tol": -1}])
def test_stopping_matches(name, settings, frame):
    assert_same(*fit_both(name, frame, {"n_iter": 12} | settings))


def test_true_labels_match(frame):
    known = pd.Series({"t1": "x", "t2": "y", "other": "z"})
    assert_same(*fit_both("DawidSkene", frame, true_labels=known))


def test_a_true_label_that_nobody_gave_becomes_a_class(frame):
    ours = compat.DawidSkene(n_iter=0).fit(frame, pd.Series({"t1": "unseen"}))
    assert ours.labels_["t1"] == "unseen"
    assert ours.priors_["unseen"] == pytest.approx(1 / 60)


@pytest.mark.parametrize(
    ("strategy", "rows"), [("assign", 21), ("addition", 21), ("addition", 6), (None, 21)]
)
@pytest.mark.parametrize("rounds", [0, 3])
def test_initial_errors_match(strategy, rows, rounds, frame, initial):
    settings = {"initial_error_strategy": strategy, "n_iter": rounds}
    ours, reference = fit_both("DawidSkene", frame, settings, initial_error=initial[:rows])
    assert_same(ours, reference, any_order=True)
    pd.testing.assert_index_equal(ours.errors_.index, reference.errors_.index)


@pytest.mark.parametrize("rounds", [0, 3])
@pytest.mark.parametrize("names", ["text", "integers"])
def test_an_earlier_fit_can_be_assigned(rounds, names, frame):
    if names == "integers":
        frame = frame.apply(lambda column: 100 - pd.factorize(column)[0])
    initial = theirs.DawidSkene(n_iter=2).fit(frame).errors_[::-1]
    settings = {"initial_error_strategy": "assign", "n_iter": rounds}
    fewer = frame[frame["worker"] != frame["worker"].iloc[-1]]
    ours, reference = fit_both("DawidSkene", fewer, settings, initial_error=initial)
    assert_same(ours, reference, any_order=True)
    pd.testing.assert_index_equal(ours.errors_.index, reference.errors_.index)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop("rare", level="worker"), r"lacks 1 row .*\('rare', 'x'\)"),
        (lambda table: table.drop(("w2", "y")), r"lacks 1 row .*\('w2', 'y'\)"),
        (lambda table: table / 100, "worker rare in the column x sum to 0.[0-9]+, not 1"),
    ],
)
def test_a_table_that_cannot_be_assigned_is_refused_alike(spoil, message, frame, initial):
    for package, words in ((compat, message), (theirs, "initial_error")):
        with pytest.raises(ValueError, match=words):
            package.DawidSkene(initial_error_strategy="assign").fit(frame, None, spoil(initial))


@pytest.mark.parametrize(
    "settings", [{"on_missing_skill": "ignore"}, {"on_missing_skill": "value", "default_skill": 2}]
)
def test_weighted_vote_matches(settings, frame):
    assert_same(*fit_both("MajorityVote", frame, settings, skills=SKILLS))


@pytest.mark.parametrize(
    "settings", [{}, {"on_missing_skill": "value"}, {"default_skill": 1}, {"on_missing_skill": "?"}]
)
def test_missing_skills_are_refused_alike(settings, frame):
    for package in (compat, theirs):
        with pytest.raises(ValueError, match=r"(?i)skill"):
            package.MajorityVote(**settings).fit(frame, SKILLS)


@pytest.mark.parametrize("name", NAMES)
def test_categories_gaps_and_a_class_named_task(name, frame):
    frame = frame.replace({"label": {"x": "task"}})
    expected = getattr(compat, name)().fit_predict(frame)
    awkward = pd.concat([frame, frame[:1].assign(label=None)]).astype("category")
    awkward["label"] = awkward["label"].cat.add_categories("unused")
    found = getattr(compat, name)().fit(awkward)
    assert found.labels_.to_dict() == expected.to_dict()
    assert set(found.probas_) == {"task", "y", "z"}


@pytest.mark.parametrize("name", [*CROWD[:10], "anaesthesia"])
def test_real_sets_get_the_same_labels(name, data_dir):
    frame = pd.read_csv(data_dir / name / "labels.csv").iloc[:, :3]
    ours, reference = fit_both("DawidSkene", frame.set_axis(["task", "worker", "label"], axis=1))
    top = np.sort(reference.probas_.to_numpy(), axis=1)
    untied = top[:, -1] - top[:, -2] > 1e-9
    assert (ours.labels_ == reference.labels_)[untied].all()
    assert ours.loss_history_ == pytest.approx(reference.loss_history_, abs=1e-6)

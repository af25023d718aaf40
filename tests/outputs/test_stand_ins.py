"""`jaxds.compat` beside the installed crowd-kit, but for what `test_compat.py` has."""

import inspect

import numpy as np
import pytest
from scipy.stats import kendalltau

pd = pytest.importorskip("pandas")
pytest.importorskip("crowdkit")

from sklearn.exceptions import NotFittedError  # noqa: E402

from experiments import stand_ins  # noqa: E402
from jaxds import compat  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::crowdkit")]
theirs = stand_ins.crowd_kit()
ATTRIBUTES = "labels_", "probas_", "scores_", "skills_", "alphas_", "betas_", "priors_"
GOLD = pd.Series(list("zx" * 10 + "yyz"), [f"t{n % 20}" for n in range(23)])  # three have two
SKILLS = pd.Series({f"w{at}": 0.4 + at / 11 for at in range(6)})


def labels(classes=3, repeats=False):
    rng = np.random.default_rng(0)
    rows = [
        (f"t{task}", f"w{worker}", "zxy"[truth if rng.random() < 0.7 else rng.integers(classes)])
        for task, truth in enumerate(np.arange(30) % classes)
        for worker in rng.choice(6, 5, replace=repeats)
    ]
    return pd.DataFrame(rows, columns=["task", "worker", "label"]).sample(frac=1, random_state=0)


def pairs(*rows):
    return pd.DataFrame(map(list, rows), columns=["worker", "left", "right", "label"])


def assert_same(found, expected, atol=1e-9):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, atol=atol)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, atol=atol)
    else:
        assert found == pytest.approx(expected, abs=atol)


def assert_fit_alike(name, settings, *data, atol=1e-9):
    ours, reference = (getattr(package, name)(**settings) for package in (compat, theirs))
    assert ours.fit_predict(*data) is (ours.scores_ if "Terry" in name else ours.labels_)
    reference.fit_predict(*data)
    for attribute in filter(lambda x: hasattr(reference, x), ATTRIBUTES):
        assert_same(getattr(ours, attribute), getattr(reference, attribute), atol)
    return ours, reference


@pytest.mark.parametrize("name", compat.__all__)
def test_arguments_defaults_and_methods_match(name):
    def arguments(function):
        found = inspect.signature(function).parameters.values()
        return [(x.name, x.default if np.isscalar(x.default) else None) for x in found]

    ours, reference = getattr(compat, name), getattr(theirs, name)
    assert arguments(ours) == arguments(reference)[: 3 if name == "MMSR" else None]
    for method in (x for x in dir(reference) if x.startswith(("fit", "predict"))):
        assert arguments(getattr(ours, method)) == arguments(getattr(reference, method))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Wawa", {}),
        ("GoldMajorityVote", {}),
        ("ZeroBasedSkill", {"n_iter": 5, "lr_init": 0.3, "lr_steps_to_reduce": 2}),
        ("KOS", {"n_iter": 0}),
        ("KOS", {"n_iter": 9, "random_state": 3}),
        ("MMSR", {"n_iter": 0}),
        ("MMSR", {}),
    ],
)
@pytest.mark.parametrize("repeats", [False, True])
def test_votes_match(name, settings, repeats):
    data = [labels(2 if name == "KOS" else 3, repeats)] + [GOLD] * (name == "GoldMajorityVote")
    ours, reference = assert_fit_alike(name, settings, *data)
    if name == "MMSR":
        assert_same(ours.loss_history_, reference.loss_history_)


def test_mmsr_turns_an_adversary_round():
    frame = labels(2)
    flipped = frame["label"].mask(frame["worker"] == "w2", frame["label"].map({"z": "x", "x": "z"}))
    ours, _ = assert_fit_alike("MMSR", {}, frame.assign(label=flipped))
    assert list(ours.skills_.index[ours.skills_ < 0]) == ["w2"]


def test_glad_takes_the_same_steps_with_priors():
    priors = {
        "labels_priors": pd.Series({"z": 0.6, "x": 0.3, "y": 0.1})[labels()["label"].unique()],
        "alphas_priors_mean": SKILLS[labels()["worker"].unique()] * 3,
        "betas_priors_mean": pd.Series(0.2, labels()["task"].unique()),
    }
    ours, reference = (
        package.GLAD(n_iter=1, m_step_tol=1e-5, m_step_max_iter=200, **priors).fit(labels())
        for package in (compat, theirs)
    )
    for attribute in "alphas_", "betas_", "priors_":
        assert_same(getattr(ours, attribute), getattr(reference, attribute), 1e-3)
    assert_same(compat.GLAD(0, **priors).fit(labels()).probas_, reference.probas_)


def test_glad_keeps_a_class_that_only_the_priors_name():
    priors = pd.Series({"z": 0.4, "unseen": 0.2, "x": 0.3, "y": 0.1})
    reference = theirs.GLAD(1, labels_priors=priors).fit(labels())
    ours = compat.GLAD(0, labels_priors=priors).fit(labels())
    assert_same(ours.probas_, reference.probas_)
    assert_same(ours.priors_, reference.priors_)


@pytest.mark.parametrize("base", ["MajorityVote", "DawidSkene"])
def test_binary_relevance_matches(base):
    frame, rng = labels(), np.random.default_rng(0)
    frame["label"] = [[x, *rng.choice(list("ab"), rng.integers(3))] for x in frame["label"]]
    reference = theirs.BinaryRelevance(getattr(theirs, base)()).fit(frame)
    for package in compat, theirs:
        ours = compat.BinaryRelevance(getattr(package, base)()).fit(frame)
        assert_same(ours.labels_, reference.labels_)
        assert list(ours.aggregators_) == list(reference.aggregators_)
        assert_same(ours.aggregators_["a"].probas_, reference.aggregators_["a"].probas_, 1e-7)


def test_noisy_bradley_terry_ranks_sparse_data_as_well():
    taus = []
    for rng in map(np.random.default_rng, range(20)):
        scores, left = rng.normal(size=100), rng.integers(100, size=300)
        right = (left + rng.integers(1, 100, size=300)) % 100
        won = rng.logistic(size=300) < scores[left] - scores[right]
        frame = pd.DataFrame({"left": left, "right": right, "label": np.where(won, left, right)})
        frame["worker"] = rng.integers(100, size=300)
        fits = (package.NoisyBradleyTerry().fit_predict(frame) for package in (compat, theirs))
        taus.append([kendalltau(fit, scores[fit.index])[0] for fit in fits])
    ours, reference = np.mean(taus, axis=0)
    assert ours >= reference


@pytest.mark.parametrize("method", ["vb", "em"])
@pytest.mark.parametrize("rounds", [0, 7])
def test_mace_matches_where_names_first_appear_in_order(method, rounds):
    """Elsewhere crowd-kit gives each worker the habit of another."""
    frame = labels().sort_values(["worker", "label"])
    settings = {"method": method, "n_iter": rounds, "n_restarts": 2, "alpha": 0.7, "beta": 2}
    ours, reference = assert_fit_alike("MACE", settings, frame)
    assert_same(ours.spamming_, reference.spamming_)
    assert_same(ours.thetas_, reference.thetas_)


@pytest.mark.parametrize("rounds", [0, 1, 10])
def test_bradley_terry_takes_the_same_steps(rounds):
    frame = pairs("1zbz", "2bcb", "3czc", "1cbb", "2zdz")
    assert_fit_alike("BradleyTerry", {"n_iter": rounds, "tol": 0}, frame)


def test_noisy_bradley_terry_has_the_same_layout_and_order():
    frame = pairs("1aba", "2bcb", "3caa", "2baa", "1cbb", "3aca")
    ours, reference = (package.NoisyBradleyTerry().fit(frame) for package in (compat, theirs))
    for attribute in "scores_", "skills_", "biases_":
        assert_same(getattr(ours, attribute), getattr(reference, attribute), atol=1)
    assert ours.scores_.is_monotonic_decreasing


@pytest.mark.parametrize("name", ["KOS", "Wawa", "BradleyTerry", "NoisyBradleyTerry"])
def test_empty_input_matches(name):
    frame = pd.DataFrame([], columns=["task", "worker", "left", "right", "label"])
    assert_fit_alike(name, {"n_iter": 3} if name != "Wawa" else {}, frame)


@pytest.mark.parametrize("name", ["Wawa", "GoldMajorityVote", "ZeroBasedSkill", "MMSR"])
def test_predicting_needs_a_fit(name):
    with pytest.raises(NotFittedError, match="call fit first"):
        getattr(compat, name)().predict(labels())


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("alpha_krippendorff", {}),
        ("alpha_krippendorff", {"distance": lambda a, b: abs(ord(a) - ord(b)) / 2}),
        ("consistency", {}),
        ("consistency", {"workers_skills": SKILLS[1:], "by_task": True}),
        ("uncertainty", {}),
        ("uncertainty", {"workers_skills": SKILLS, "aggregate": False}),
        ("uncertainty", {"aggregator": compat.Wawa(), "compute_by": "worker", "aggregate": False}),
        ("accuracy_on_aggregates", {}),
        ("accuracy_on_aggregates", {"aggregates": GOLD, "by": "worker"}),
    ],
)
def test_metrics_match(name, keywords):
    frame = labels().assign(weight=np.arange(150) % 4) if "by" in keywords else labels(repeats=True)
    assert_same(*(getattr(package, name)(frame, **keywords) for package in (compat, theirs)))


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"workers_skills": SKILLS[1:]}, AssertionError),
        ({"aggregator": compat.DawidSkene()}, AssertionError),
        ({"compute_by": "day"}, KeyError),
    ],
)
def test_uncertainty_is_refused_alike(keywords, error):
    for package in compat, theirs:
        with pytest.raises(error):
            package.uncertainty(labels(), **keywords)


@pytest.mark.usefixtures("data_dir")
def test_a_real_set_gets_the_same_results():
    names = stand_ins.VOTES + stand_ins.METRICS
    found = {row["name"]: row["differ, %"] for row in stand_ins.compare(names, ["bluebird"])}
    assert found == dict.fromkeys(names, 0)

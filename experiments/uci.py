"""The paper's Table 1: ten classifiers, trained on the same rows, act as the workers.

scikit-learn is imported where it is used, so that the module imports without it.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import jaxds
from experiments import published
from experiments.crowds import all_cells, annotations, keep_each
from experiments.display import spread_table
from experiments.measures import (
    UNGUARDED,
    Method,
    label_error,
    method_label,
    timed_fit,
    unguarded_em,
)
from experiments.runner import Job, Row, Settings

ITEMS = {"nursery": 3575, "mushroom": 6358, "adult": 7017}  # as published, like the shares
SHARES, TRIALS = (1.0, 0.5, 0.2), 5
# The published ten are not named. On each set, the best and the worst of ours are near theirs.
TEN = (
    *("fine tree", "medium tree", "coarse tree"),
    *("medium neighbours", "coarse neighbours", "weighted neighbours"),
    *("linear SVM", "quadratic SVM", "cubic SVM", "Gaussian SVM"),
)
METHODS = (*(method for method in published.UCI if method in jaxds.METHODS), UNGUARDED)
OURS = ("spa", "spa-kl", "spa-em", "em")  # these also run with our settings
LONGER = f"spa-kl, {published.DEMO_ROUNDS} rounds"
OTHER_LISTS, DRAWS = "spa-kl, other classifiers", 10
_RARE = "recommend"  # two rows of Nursery; without them it has the paper's four classes


def jobs(settings: Settings) -> list[Job]:
    splits = [
        partial(
            measure,
            name=name,
            seed=seed,
            encoding=settings.encoding,
            train_share=settings.train_share,
            shares=list(settings.shares or (SHARES[1:2] if settings.quick else SHARES)),
        )
        for name in list(ITEMS)[: 1 if settings.quick else None]
        for seed in settings.seeds(TRIALS)
    ]
    if settings.methods:
        return [partial(split, methods=list(settings.methods)) for split in splits]
    nursery = (split.keywords for split in splits if split.keywords["name"] == "nursery")
    return [
        *(partial(split, methods=list(METHODS)) for split in splits),
        *(partial(split, methods=list(OURS), paper=False) for split in splits),
        *(partial(fit_longer, **split.keywords) for split in splits),
        *(partial(vary_classifiers, **split) for split in nursery),
    ]


def classifiers(seed: int) -> dict[str, Any]:
    """Counterparts of MATLAB's presets.

    The single nearest neighbour is left out: on Adult it errs more than the published worst.
    """
    from sklearn.discriminant_analysis import (
        LinearDiscriminantAnalysis,
        QuadraticDiscriminantAnalysis,
    )
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    # Coded categories put many rows at one distance. Without a little noise, rounding would choose
    # among them, and the results would depend on the processor and its threads.
    rng = np.random.default_rng(seed)
    break_ties = FunctionTransformer(lambda rows: rng.normal(rows, 1e-4))

    def neighbours(count: int, **options: str) -> Any:
        return make_pipeline(break_ties, KNeighborsClassifier(count, algorithm="brute", **options))

    return {
        "fine tree": DecisionTreeClassifier(max_leaf_nodes=101, random_state=seed),
        "medium tree": DecisionTreeClassifier(max_leaf_nodes=21, random_state=seed),
        "coarse tree": DecisionTreeClassifier(max_leaf_nodes=5, random_state=seed),
        "medium neighbours": neighbours(10),
        "coarse neighbours": neighbours(100),
        "weighted neighbours": neighbours(10, weights="distance"),
        "cosine neighbours": neighbours(10, metric="cosine"),
        "linear SVM": SVC(kernel="linear"),
        "quadratic SVM": SVC(kernel="poly", degree=2, coef0=1),
        "cubic SVM": SVC(kernel="poly", degree=3, coef0=1),
        "Gaussian SVM": SVC(kernel="rbf"),
        "logistic regression": LogisticRegression(max_iter=1000),
        "linear discriminant": LinearDiscriminantAnalysis(),
        # Some features are constant within a class, which leaves its covariance singular.
        "quadratic discriminant": QuadraticDiscriminantAnalysis(reg_param=0.01),
    }


@cache  # the runs with the paper's settings and with ours share their classifiers
def ensemble(
    name: str, seed: int, encoding: str, train_share: float, chosen: tuple[str, ...] = TEN
) -> tuple[np.ndarray, np.ndarray]:
    """Each chosen classifier's answers on the published number of held-out rows, and the truth."""
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import StandardScaler

    table = jaxds.datasets.load_uci(name)
    kept = table["class"] != _RARE
    classes = np.unique(table["class"].filter(kept), return_inverse=True)[1]
    features, text = table.drop("class"), pl.selectors.string()
    if encoding == "ordinal":  # by first appearance, which is the natural order in Nursery
        first_rows = (pl.col("index").min().over(x).alias(x) for x in features.select(text).columns)
        ranked = features.with_row_index().select(row.rank("dense") for row in first_rows)
        features = features.with_columns(ranked)
    elif encoding == "alphabetical":
        features = features.with_columns(text.rank("dense"))
    else:
        features = features.to_dummies(text)
    train, test, train_classes, truth = train_test_split(
        features.filter(kept).to_numpy(), classes, train_size=train_share, random_state=seed
    )
    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test[: ITEMS[name]])
    models = classifiers(seed)
    answers = [models[model].fit(train, train_classes).predict(test) for model in chosen]
    return np.stack(answers, axis=1), truth[: ITEMS[name]]


def measure(
    name: str,
    seed: int,
    encoding: str,
    train_share: float,
    shares: Sequence[float],
    methods: Sequence[Method],
    paper: bool = True,
) -> Iterator[Row]:
    """One split. Every task is scored, including those for which no answer is kept."""
    answers, truth = ensemble(name, seed, encoding, train_share)
    for p, data in _keep_answers(answers, truth, seed, shares):
        for method in methods:
            if method == UNGUARDED:
                yield {"p": p, "method": method, "error": label_error(unguarded_em(data)[1], truth)}
                continue
            result, seconds = timed_fit(data, method, paper=paper, seed=seed)
            if result is not None:
                error = label_error(result.probabilities, truth)
                title = method_label(method) + ("" if paper else ", our settings")
                yield {"p": p, "method": title, "error": error, "seconds": seconds}
    if paper:
        alone = 100 * np.mean(answers != truth[:, None], axis=0)
        yield {"p": 1.0, "method": "single best", "error": float(alone.min())}
        yield {"p": 1.0, "method": "single worst", "error": float(alone.max())}


def fit_longer(
    name: str, seed: int, encoding: str, train_share: float, shares: Sequence[float]
) -> Iterator[Row]:
    """MultiSPA-KL by the authors' steps, with the rounds of their synthetic demo.

    `paper=True` takes the ten rounds of their AMT script. The number for this table is not known.
    """
    answers, truth = ensemble(name, seed, encoding, train_share)
    for p, data in _keep_answers(answers, truth, seed, shares):
        error = _kl_error(data, truth, solver="mirror", unroll=published.DEMO_ROUNDS)
        yield {"p": p, "method": LONGER, "error": error}


def vary_classifiers(
    name: str, seed: int, encoding: str, train_share: float, shares: Sequence[float]
) -> Iterator[Row]:
    """How much our guess matters: MultiSPA-KL on random choices of ten among all the presets."""
    answers, truth = ensemble(name, seed, encoding, train_share, tuple(classifiers(seed)))
    rng = np.random.default_rng([seed, 1])
    for _ in range(DRAWS):
        chosen = rng.choice(answers.shape[1], len(TEN), replace=False)
        for p, data in _keep_answers(answers[:, chosen], truth, seed, shares):
            yield {"p": p, "method": OTHER_LISTS, "error": _kl_error(data, truth)}


def _kl_error(data: jaxds.Annotations, truth: np.ndarray, **options: Any) -> float:
    moments = all_cells(data)  # `jaxds.fit` would compile anew for every pattern of empty cells
    fitted = jaxds.fit_kl(moments, jaxds.spa(moments, paper=True), paper=True, **options)
    return label_error(jaxds.posterior(fitted.params, data), truth)


def _keep_answers(
    answers: np.ndarray, truth: np.ndarray, seed: int, shares: Sequence[float]
) -> Iterator[tuple[float, jaxds.Annotations]]:
    shape = len(truth), answers.shape[1], int(max(truth.max(), answers.max())) + 1
    rng = np.random.default_rng(seed)
    for p in shares:
        task, worker = keep_each(rng, *shape[:2], p)
        yield p, annotations(task, worker, answers[task, worker], shape)


def report(frame: pl.DataFrame, folder: Path) -> str:
    frame = frame.with_columns(column=pl.format("{} {}", "name", "p"))
    figures = published.by_column(published.UCI, [f"{x} {p}" for x in ITEMS for p in SHARES])
    lines = [
        "## Ensembles of classifiers\n",
        "Mean ± standard deviation over the splits, with the published figure in brackets. "
        "A column is a set and the probability p of keeping an answer.\n",
    ]
    for (name,), part in frame.partition_by("name", as_dict=True).items():
        lines.append(f"### Error in % on {name}\n")
        lines.append(spread_table(part, "method", "column", "error", 2, figures))
        lines.append(jaxds.datasets.credit(name) + "\n")
    return "\n".join(lines)

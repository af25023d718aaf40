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
from experiments.crowds import annotations, keep_share, where_answered
from experiments.display import dots, panels, save, spread_table
from experiments.measures import Method, label_error, method_label, timed_fit
from experiments.runner import Job, Row, Settings

SHARES, TRIALS = (1.0, 0.5, 0.2), 5  # ours: the paper's are not known
OURS = ("spa", "spa-kl", "spa-em")  # these also run with our settings
_RARE = "recommend"  # two rows of Nursery; without them it has the paper's four classes


def jobs(settings: Settings) -> list[Job]:
    methods = settings.methods or published.COMPARED
    splits = [
        partial(
            measure,
            name=name,
            seed=seed,
            encoding=settings.encoding,
            train_share=settings.train_share,
            shares=list(settings.shares or (SHARES[1:2] if settings.quick else SHARES)),
        )
        for name in jaxds.datasets.UCI[: 1 if settings.quick else None]
        for seed in settings.seeds(TRIALS)
    ]
    on_paper = [partial(split, methods=list(methods)) for split in splits]
    if settings.methods:
        return on_paper
    return on_paper + [partial(split, methods=list(OURS), paper=False) for split in splits]


def classifiers(seed: int) -> list[Any]:
    """The ten of the authors' code, with the sizes of MATLAB's fine, medium and coarse presets."""
    from sklearn.discriminant_analysis import (
        LinearDiscriminantAnalysis,
        QuadraticDiscriminantAnalysis,
    )
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer
    from sklearn.tree import DecisionTreeClassifier

    # Coded categories put many rows at one distance. Without a little noise, rounding would choose
    # among them, and the results would depend on the processor and its threads.
    rng = np.random.default_rng(seed)
    break_ties = FunctionTransformer(lambda rows: rng.normal(rows, 1e-4))
    neighbours = [
        *(KNeighborsClassifier(count, algorithm="brute") for count in (1, 10, 100)),
        KNeighborsClassifier(10, metric="cosine"),
    ]
    return [
        *(DecisionTreeClassifier(max_leaf_nodes=n + 1, random_state=seed) for n in (100, 20, 4)),
        *(make_pipeline(break_ties, model) for model in neighbours),
        LogisticRegression(max_iter=1000),
        LinearDiscriminantAnalysis(),
        # Some features are constant within a class, which leaves its covariance singular.
        QuadraticDiscriminantAnalysis(reg_param=0.01),
    ]


@cache  # the runs with the paper's settings and with ours share their classifiers
def ensemble(name: str, seed: int, encoding: str, train_share: float) -> tuple[np.ndarray, ...]:
    """Every classifier's answer to every held-out row, and those rows' classes."""
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import StandardScaler

    table = jaxds.datasets.load_uci(name).filter(pl.col("class") != _RARE)
    classes = np.unique(table["class"], return_inverse=True)[1]
    features, text = table.drop("class"), pl.selectors.string()
    if encoding == "ordinal":
        features = features.with_columns(text.rank("dense"))
    else:
        features = features.to_dummies(text)
    train, test, taught, truth = train_test_split(
        features.to_numpy(), classes, train_size=train_share, random_state=seed
    )
    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    return np.stack(
        [model.fit(train, taught).predict(test) for model in classifiers(seed)], 1
    ), truth


def measure(
    name: str,
    seed: int,
    encoding: str,
    train_share: float,
    shares: Sequence[float],
    methods: Sequence[Method],
    paper: bool = True,
) -> Iterator[Row]:
    """One split. Rows that no answer is kept for are not scored."""
    answers, truth = ensemble(name, seed, encoding, train_share)
    shape = len(truth), answers.shape[1], int(max(truth.max(), answers.max())) + 1
    rng = np.random.default_rng(seed)
    for share in shares:
        task, worker = keep_share(rng, *shape[:2], share)
        data = annotations(task, worker, answers[task, worker], shape)
        for method in methods:
            result, seconds = timed_fit(data, method, paper=paper, seed=seed)
            if result is not None:
                error = label_error(result.probabilities, where_answered(data, truth))
                title = method_label(method) + ("" if paper else ", our settings")
                yield {"p": share, "method": title, "error": error, "seconds": seconds}
    if paper:
        alone = 100 * np.mean(answers != truth[:, None], axis=0)
        yield {"p": 1.0, "method": "single best", "error": float(alone.min())}
        yield {"p": 1.0, "method": "single worst", "error": float(alone.max())}


def report(frame: pl.DataFrame, folder: Path) -> str:
    frame = frame.with_columns(
        pl.format("p = {}", "p").alias("p"), pl.col("error").alias("error, %")
    )
    sets = frame.partition_by("name", as_dict=True)
    figure, axes = panels(len(sets), height=5.6, share_rows=True)
    methods = frame["method"].unique(maintain_order=True).to_list()
    methods.sort(key=lambda name: (name.startswith("single"), name.endswith("our settings")))
    lines = ["## Ensembles of classifiers\n", "Error in %, mean ± deviation over the splits.\n"]
    for panel, ((name,), part) in zip(axes, sets.items(), strict=True):
        lines += [f"### Error in % on {name}\n", spread_table(part, "method", "p", "error")]
        lines.append(jaxds.datasets.credit(name) + "\n")
        dots(panel, part, "method", "error, %", "p", methods)
        panel.set_title(name)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return "\n".join([*lines, save(figure, folder, "uci")])

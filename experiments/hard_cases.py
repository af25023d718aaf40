"""Twenty simulated situations that are ordinary in practice and hard for Dawid-Skene.

From a random generator, a case draws its `truth`, its `rows` of (task, worker, answer) and `extra`
rows that carry no evidence. A[m, j, k] is the chance that worker m answers j when the truth is k.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

Case = dict[str, np.ndarray]


def workers(rng: Generator, M: int, K: int, low: float = 0.6, high: float = 0.9) -> np.ndarray:
    """Confusion matrices with an accuracy per class in [low, high] and uneven errors."""
    errors = rng.gamma(4.0, size=(M, K, K)) * (1 - np.eye(K))
    errors /= errors.sum(axis=1, keepdims=True)
    accuracy = rng.uniform(low, high, size=(M, 1, K))
    return accuracy * np.eye(K) + (1 - accuracy) * errors


def assign(rng: Generator, N: int, M: int, n: int, p: Any = None) -> np.ndarray:
    """(task, worker) rows that give each of N tasks to n different workers of M."""
    chosen = [rng.choice(M, n, replace=False, p=p) for _ in range(N)]
    return np.column_stack([np.repeat(np.arange(N), n), np.concatenate(chosen)])


def answer(rng: Generator, A: np.ndarray, pairs: np.ndarray, prior: Any = None) -> Case:
    """Draw the true classes, then one independent answer per (task, worker) row."""
    K = A.shape[1]
    prior = np.full(K, 1 / K) if prior is None else np.asarray(prior, float)
    task, worker = pairs.T
    truth = rng.choice(K, task.max() + 1, p=prior)
    cdf = A[worker, :, truth[task]].cumsum(axis=1)
    label = (rng.random((len(task), 1)) >= cdf[:, :-1]).sum(axis=1)
    rows = np.column_stack([pairs, label])
    # "extra" rows are written out but carry no evidence, so the Bayes rule skips them.
    return {"A": A, "prior": prior, "truth": truth, "rows": rows, "extra": rows[:0]}


def crowd(
    rng: Generator,
    N: int,
    M: int,
    K: int,
    n: int,
    low: float = 0.6,
    high: float = 0.9,
    prior: Any = None,
) -> Case:
    return answer(rng, workers(rng, M, K, low, high), assign(rng, N, M, n), prior)


def class_used_once(rng: Generator) -> Case:
    A = np.pad(workers(rng, 30, 3), ((0, 0), (0, 1), (0, 1)))
    case = answer(rng, A, assign(rng, 2000, 30, 5), [1 / 3, 1 / 3, 1 / 3, 0])
    case["rows"], case["extra"] = case["rows"][1:], case["rows"][:1]
    case["extra"][0, 2] = 3
    return case


def disconnected_teams(rng: Generator) -> Case:
    teams = [assign(rng, 500, 6, 4) + np.array([500 * t, 6 * t]) for t in range(6)]
    return answer(rng, workers(rng, 36, 3, 0.5, 0.95), np.vstack(teams))


def spam_uniform(rng: Generator) -> Case:
    A = workers(rng, 50, 3, 0.75, 0.95)
    A[15:] = 1 / 3
    return answer(rng, A, assign(rng, 3000, 50, 10))


def spam_constant(rng: Generator) -> Case:
    A = workers(rng, 50, 3, 0.75, 0.95)
    A[15:] = [[1], [0], [0]]  # always the first option
    return answer(rng, A, assign(rng, 3000, 50, 10))


def flippers(rng: Generator) -> Case:
    A = workers(rng, 40, 2, 0.7, 0.9)
    A[28:] = 1 - A[28:]
    return answer(rng, A, assign(rng, 3000, 40, 7))


def copied_judge(rng: Generator) -> Case:
    A = np.concatenate([workers(rng, 5, 3, 0.75, 0.85), workers(rng, 1, 3, 0.6, 0.6)])
    case = answer(rng, A, assign(rng, 2000, 6, 6))
    original = case["rows"][case["rows"][:, 1] == 5]
    case["extra"] = np.vstack([original + np.array([0, copy, 0]) for copy in range(1, 6)])
    return case


def long_tail(rng: Generator) -> Case:
    activity = 1 / np.arange(1, 4001)
    pairs = assign(rng, 4000, 4000, 4, activity / activity.sum())
    return answer(rng, workers(rng, 4000, 4, 0.5, 0.9), pairs)


def honeypot(rng: Generator) -> Case:
    everyone = np.column_stack([np.full(5000, 20000), np.arange(5000)])
    pairs = np.vstack([assign(rng, 20000, 5000, 3), everyone])
    return answer(rng, workers(rng, 5000, 4), pairs)


def specialists(rng: Generator) -> Case:
    A = workers(rng, 40, 6, 0.75, 0.95)
    for matrix in A:  # three classes are unknown to each worker, who names a known one
        order = rng.permutation(6)
        matrix[order[:3]] += matrix[order[3:]]
        matrix[order[3:]] = 0
    return answer(rng, A, assign(rng, 3000, 40, 5))


def repeats(rng: Generator) -> Case:
    A = np.concatenate([workers(rng, 1, 3, 0.5, 0.5), workers(rng, 9, 3, 0.75, 0.9)])
    case = answer(rng, A, assign(rng, 2000, 10, 4))
    case["extra"] = np.repeat(case["rows"][case["rows"][:, 1] == 0], 4, axis=0)
    return case


CASES: dict[str, Callable[[Generator], Case]] = {
    "control": lambda rng: crowd(rng, N=2000, M=30, K=3, n=5, low=0.4, high=0.95),
    "one_worker": lambda rng: crowd(rng, N=1000, M=1, K=3, n=1),
    "one_label_per_task": lambda rng: crowd(rng, N=2000, M=20, K=3, n=1),
    "two_workers": lambda rng: crowd(rng, N=2000, M=2, K=3, n=2),
    "unanimous": lambda rng: crowd(rng, N=500, M=10, K=3, n=3, low=1, high=1),
    "one_class": lambda rng: crowd(rng, N=500, M=10, K=2, n=3, low=1, high=1, prior=[1, 0]),
    "class_used_once": class_used_once,
    "disconnected_teams": disconnected_teams,
    "spam_uniform": spam_uniform,
    "spam_constant": spam_constant,
    "flippers": flippers,
    "copied_judge": copied_judge,
    "rare_class": lambda rng: crowd(
        rng, N=20000, M=50, K=2, n=5, low=0.8, high=0.95, prior=[0.99, 0.01]
    ),
    "long_tail": long_tail,
    "deep_tasks": lambda rng: crowd(rng, N=120, M=1500, K=3, n=1500, low=0.25, high=0.5),
    "honeypot": honeypot,
    "many_classes": lambda rng: crowd(rng, N=2000, M=100, K=100, n=3),
    "specialists": specialists,
    "no_good_worker": lambda rng: crowd(rng, N=3000, M=200, K=3, n=15, low=0.52, high=0.58),
    "repeats": repeats,
}

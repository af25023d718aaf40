"""The panel of each size whose vote, or mean rating, comes closest to people.

The best of many panels scores too well on the tasks that chose it. So the search is repeated
without each fold of the tasks, and that fold scores the panel that was found.
"""

from collections.abc import Callable

import numpy as np

FOLDS = 5
_LARGEST = 20
_WORK = 5e7  # numbers that one search may add up, which decides how many panels it keeps a size
Panel = tuple[int, ...]
Score = Callable[[np.ndarray], np.ndarray]  # from (panels, columns, tasks) to (panels, tasks)


def best_panels(
    parts: np.ndarray, score: Score, fold: np.ndarray
) -> list[tuple[Panel, np.ndarray]]:
    """For each size, the best panel on all tasks, and each task's held-out score. Higher is better.

    `parts` is (judges, columns, tasks), and a panel is scored by the sum of its judges' parts.
    """
    chosen = _search(parts, score, np.ones(len(fold)))
    held_out = np.empty((len(chosen), len(fold)))
    for number in np.unique(fold):
        panels = _search(parts, score, 1.0 * (fold != number))
        scores = score(np.stack([parts[list(panel)].sum(axis=0) for panel in panels]))
        held_out[:, fold == number] = scores[:, fold == number]
    return list(zip(chosen, held_out, strict=True))


def _search(parts: np.ndarray, score: Score, weights: np.ndarray) -> list[Panel]:
    """Extend the best panels of each size by one judge. With few judges that tries all."""
    sizes = min(len(parts), _LARGEST)
    kept: list[Panel] = [()]
    best = []
    for _ in range(sizes):
        totals: dict[Panel, float] = {}
        for panel in kept:
            larger = {x: tuple(sorted((*panel, x))) for x in range(len(parts)) if x not in panel}
            if new := [judge for judge, members in larger.items() if members not in totals]:
                found = score(parts[list(panel)].sum(axis=0) + parts[new]) @ weights
                totals |= {larger[judge]: total for judge, total in zip(new, found, strict=True)}
        kept = sorted(totals, key=totals.__getitem__, reverse=True)
        kept = kept[: max(int(_WORK / (sizes * parts.size)), 1)]
        best.append(kept[0])
    return best

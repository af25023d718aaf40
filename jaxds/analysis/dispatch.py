"""Share tasks out so that every pair of workers meets as evenly as a budget allows.

Even pairs are those with the least sum of squared meetings. Most tasks get a team rotated through
all workers, which loads them equally. The rest are dealt greedily, and swaps then improve it all.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral

import numpy as np

from jaxds.errors import InputError, TooLargeError, require_count, require_memory

_SWAPS = 4000  # tries, which take a second or two whatever the size
_PATIENCE = 1000  # tries without a gain, after which the search ends
_LOOK = 4096  # pairs of labels that one try looks at
_BYTES_A_PAIR, _BYTES_A_LABEL = 8, 160  # the meetings with a copy, and a row of the result


def plan(
    workers: int | Iterable[Hashable],
    tasks: int | Iterable[Hashable],
    budget: int,
    *,
    seed: int = 0,
) -> list[tuple[Hashable, Hashable]]:
    """Assign workers to tasks, as `budget` rows of (task, worker) in the order of the tasks.

    Tasks differ by at most one in their number of workers, and workers in their number of tasks.

    Args:
        workers: Their names, or their number.
        tasks: Their names, or their number.
        budget: The number of labels to ask for, in all.
        seed: Which of the equally good plans to return.
    """
    workers, tasks = _names(workers, "worker"), _names(tasks, "task")
    teams = assign(len(workers), len(tasks), budget, seed)
    rows, seats = np.nonzero(teams < len(workers))
    chosen = zip(rows.tolist(), teams[rows, seats].tolist(), strict=True)
    return [(tasks[task], workers[worker]) for task, worker in chosen]


def assign(workers: int, tasks: int, budget: int, seed: int = 0) -> np.ndarray:
    """Each task's workers as a row of positions. The number `workers` marks an empty seat."""
    _check(workers, tasks, budget, seed)
    rng = np.random.default_rng(seed)
    depth, deeper = divmod(budget, tasks)
    sizes = {depth + 1: deeper, depth: tasks - deeper}
    teams = np.full((tasks, depth + (deeper > 0)), workers, np.int32)

    by_distance, row = np.zeros(workers, np.int32), 0
    for size in np.repeat(list(sizes), [count // workers for count in sizes.values()]):
        team = _team_to_rotate(by_distance, size, rng)
        teams[row : row + workers, :size] = (team + np.arange(workers)[:, None]) % workers
        row += workers

    # The last row and column belong to the empty seat, and stay zero like the diagonal.
    meetings = np.zeros((workers + 1, workers + 1), np.int32)
    for worker in range(workers):
        meetings[worker, :workers] = np.roll(by_distance, worker)
    load = np.zeros(workers)
    for size in np.repeat(list(sizes), [count % workers for count in sizes.values()]):
        teams[row, :size] = _team_to_deal(meetings, load, size, rng)
        row += 1

    _improve(teams, meetings, rng)
    # Shuffled, so that neighbouring tasks, which are often alike, do not get alike teams.
    return np.sort(teams[rng.permutation(tasks)], axis=1)


def _team_to_rotate(by_distance: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Once rotated, two workers meet as often as their distance occurs within the teams."""
    workers = len(by_distance)
    team = np.zeros(1, int)
    for _ in range(size - 1):
        apart = (np.arange(workers) - team[:, None]) % workers
        cost = by_distance[apart].sum(axis=0) + rng.random(workers)
        cost[team] = np.inf
        chosen = cost.argmin()
        np.add.at(by_distance, np.concatenate([chosen - team, team - chosen]), 1)
        team = np.append(team, chosen)
    return team


def _team_to_deal(
    meetings: np.ndarray, load: np.ndarray, size: int, rng: np.random.Generator
) -> list[int]:
    """Among the least loaded, add the worker who has met the team so far the least."""
    team: list[int] = []
    cost = rng.random(len(load))
    for _ in range(size):
        free = np.isfinite(cost)
        chosen = int(np.where(load == load[free].min(), cost, np.inf).argmin())
        cost += meetings[chosen, :-1]
        cost[chosen] = np.inf
        load[chosen] += 1
        team.append(chosen)
        _meet(meetings, chosen, np.array(team), 1)
    return team


def _meet(meetings: np.ndarray, worker: int, team: np.ndarray, change: int) -> None:
    others = team[(team != worker) & (team < len(meetings) - 1)]
    meetings[worker, others] += change
    meetings[others, worker] += change


def _improve(teams: np.ndarray, meetings: np.ndarray, rng: np.random.Generator) -> None:
    """Swap workers between two tasks wherever that makes the pairs no less even."""
    empty, seats = len(meetings) - 1, teams.shape[1]
    pairs = max(empty * (empty - 1) // 2, 1)
    level, above = divmod(int(meetings.sum()) // 2, pairs)
    squares = int(np.einsum("ij,ij->", meetings, meetings, dtype=np.int64)) // 2
    excess, idle = squares - pairs * level**2 - above * (2 * level + 1), 0
    for _ in range(min(_SWAPS, _SWAPS * _LOOK // seats**2)):
        if excess == 0 or idle == _PATIENCE:
            return
        rows = rng.choice(len(teams), min(len(teams), max(2, _LOOK // seats**2)), replace=False)
        sample = teams[rows]
        familiar = meetings[sample[:, :, None], sample[:, None, :]].sum(axis=2)
        real = sample < empty
        # Noise above one meeting lets the search leave a worker for whom no swap helps.
        urge = familiar / (real.sum(axis=1, keepdims=True) - 1).clip(1) + rng.random(real.shape)
        home, seat = np.unravel_index(np.where(real, urge, -1).argmax(), real.shape)
        change = _swap_costs(meetings, sample, familiar, int(home), int(seat))
        away, place = np.unravel_index((change + rng.random(real.shape)).argmin(), real.shape)
        gain = -change[away, place]
        idle = 0 if gain > 0 else idle + 1
        if gain >= 0:
            excess -= int(gain)
            leaver, joiner = int(sample[home, seat]), int(sample[away, place])
            _replace(teams[rows[home]], seat, joiner, meetings)
            _replace(teams[rows[away]], place, leaver, meetings)


def _swap_costs(
    meetings: np.ndarray, teams: np.ndarray, familiar: np.ndarray, home: int, seat: int
) -> np.ndarray:
    """The change in the sum of squared meetings if one worker swaps with each other seat."""
    leaver, real = teams[home, seat], teams < len(meetings) - 1
    mates = teams[home][real[home] & (teams[home] != leaver)]
    to_leaver = meetings[leaver, teams]
    joined = meetings[teams[:, :, None], mates].sum(axis=2) + to_leaver.sum(axis=1, keepdims=True)
    # A worker in both teams goes on meeting both of the two, so those pairs do not change.
    both = np.isin(teams, mates)
    moved = len(mates) + real.sum(axis=1, keepdims=True) - 1 - 2 * both.sum(axis=1, keepdims=True)
    change = 2 * (joined - to_leaver - familiar - familiar[home, seat] + moved)
    return np.where(real & ~both & ~(teams == leaver).any(axis=1, keepdims=True), change, np.inf)


def _replace(team: np.ndarray, seat: np.intp, worker: int, meetings: np.ndarray) -> None:
    _meet(meetings, team[seat], team, -1)
    team[seat] = worker
    _meet(meetings, worker, team, 1)


def _names(given: int | Iterable[Hashable], noun: str) -> Sequence[Hashable]:
    if isinstance(given, Integral):
        if int(given) >= 2**31:
            raise TooLargeError(
                f"{given:,} {noun}s are too many for one plan: plan the job in parts"
            )
        return range(given)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"give the {noun}s as a whole number or a list of names, not {given!r}")
    names = list(given)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the {noun} {twice[0]!r} is named twice")
    return names


def _check(workers: int, tasks: int, budget: int, seed: int) -> None:
    if workers < 1 or tasks < 1:
        raise InputError("a plan needs at least one worker and one task")
    if not isinstance(budget, Integral) or not tasks <= budget <= tasks * workers:
        raise InputError(
            f"the budget counts all labels, so it must be a whole number from {tasks:,} (one a "
            f"task) to {tasks * workers:,} (every worker on every task), not {budget!r}"
        )
    require_count("seed", seed, least=0)
    needed = _BYTES_A_PAIR * workers**2 + _BYTES_A_LABEL * budget
    require_memory(needed, f"{workers:,} workers and {budget:,} labels", "Plan the job in parts.")

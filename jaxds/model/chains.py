"""Tasks whose states form Markov chains: the forward pass, and drawing from it.

All chains lie end to end in one scan, which starts afresh at each chain's first task.
"""

from jaxds._numerics.backend import Array, always, jit, load_jax, special, xp
from jaxds.data import Annotations
from jaxds.errors import InputError


def in_chain_order(data: Annotations) -> tuple[Array, Array]:
    """The tasks in the order of their chains, and which of those begin one."""
    if data.position is None:
        raise InputError(
            "a Markov chain needs the order of the tasks: name its columns in "
            "jaxds.read(..., position=..., sequence=...)"
        )
    sequence = xp.zeros(len(data.tasks)) if data.sequence is None else xp.asarray(data.sequence)
    order = xp.lexsort((data.position, sequence))
    return order, (xp.arange(len(order)) == 0) | (sequence[order] != xp.roll(sequence[order], 1))


@jit(when=always)
def forward_backward(
    evidence: Array, first: Array, transition: Array, data: Annotations
) -> tuple[Array, Array]:
    """Each task's posterior, and the log-probability of its answers given all earlier ones.

    The arguments are logarithms. The posterior is the gradient of the log-likelihood in `evidence`.
    """
    jax, (order, begins) = load_jax(), in_chain_order(data)
    first = xp.broadcast_to(first, evidence.shape)[order]

    def step(belief: Array, task: tuple[Array, ...]) -> tuple[Array, Array]:
        evidence, first, begins = task
        predicted = special.logsumexp(belief[:, None] + transition, axis=0)
        total = special.logsumexp(joint := evidence + xp.where(begins, first, predicted))
        return joint - total, total

    def forward(evidence: Array) -> tuple[Array, Array]:
        totals = jax.lax.scan(step, xp.zeros_like(evidence[0]), (evidence[order], first, begins))[1]
        return totals.sum(), totals[xp.argsort(order)]

    return jax.grad(forward, has_aux=True)(evidence)


@jit
def draw_states(key: Array, first: Array, transition: Array, data: Annotations) -> Array:
    """A state for each task."""
    jax, (order, begins) = load_jax(), in_chain_order(data)
    noise = jax.random.gumbel(key, (len(order), len(transition)))

    def step(last: Array, task: tuple[Array, ...]) -> tuple[Array, Array]:
        noise, first, begins = task
        return (state := xp.argmax(noise + xp.where(begins, first, transition[last]))), state

    tasks = noise, xp.broadcast_to(first, noise.shape)[order], begins
    return jax.lax.scan(step, xp.argmax(noise[0]), tasks)[1][xp.argsort(order)]

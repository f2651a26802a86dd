"""The enzyme action that EAO and PEAO share."""

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Population
from jaxopt_meta.numerics.fastmath import elementwise, sin
from jaxopt_meta.optimizers.operators import keep_better
from jaxopt_meta.runtime.compilation import materialize


def trials(x: Array, guide: Array, difference: Array, concentration: float, levy: bool, ctx: Context) -> Array:
    """Three trials for each of (n, dim) individuals, as (3n, dim). Ties favour the third, so it comes first."""
    n, dim = x.shape

    def weight(*shape: int) -> Array:  # w
        return concentration + (1 - concentration) * ctx.random.uniform(*shape)

    step = ctx.random.levy if levy else weight
    adaptation = jnp.sqrt(ctx.progress)  # a
    pull = guide - x
    # A difference with no base point, so it lands near the origin. That is the published method.
    first = pull + ctx.random.uniform(n, dim) * elementwise(lambda x: sin(adaptation * x), x)
    second = x + step(n, dim) * difference + adaptation * weight(n, dim) * pull
    third = x + step(n, 1) * difference + adaptation * weight(n, 1) * pull
    return jnp.concatenate(materialize([third, second, first]))


def survivors(current: Population, trial: Population) -> Population:
    """Each individual, or the best of its three trials if that is strictly better."""
    for x, f in zip(jnp.split(trial.x, 3), jnp.split(trial.f, 3), strict=True):
        current = keep_better(current, Population(x, f))
    return current

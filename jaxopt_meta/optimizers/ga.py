import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import elementwise, power
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import by_value, merge, permutation
from jaxopt_meta.runtime.compilation import materialize


class GA(Optimizer):
    """Genetic Algorithm, real-coded.

    Simulated binary crossover by Deb and Agrawal (1995), Complex Systems 9; follows pymoo 0.6.2.

    Binary tournaments pick the parents. A couple crosses with probability `crossover`, each coordinate with
    probability 1/2, by bounded simulated binary crossover. Each coordinate of a child then mutates with probability
    1/dim, by bounded polynomial mutation. The best N of parents and children go on.

    Departures from pymoo's defaults: every child may mutate, and duplicates are kept.
    """

    crossover: float = 0.9
    crossover_index: int = 15  # eta
    mutation_index: int = 20

    default_population = 50
    least_population = 2
    shares = ("crossover",)

    def init(self, start: Population, ctx: Context) -> Population:
        return by_value(start)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        count = self.size + self.size % 2
        entrants = jnp.concatenate([permutation(self.size, ctx) for _ in range(2 + self.size % 2)])
        # Entrants come in random order, so favouring the first on a tie is a fair coin.
        first, second = entrants[: 2 * count].reshape(count, 2).T
        winners = jnp.where(take(state.f, first) <= take(state.f, second), first, second)
        # Each couple has two children: first come all daughters, then all sons.
        mother, father = materialize([take(state.x, jnp.tile(winners[side::2], 2)) for side in range(2)])
        children = self._cross(mother, father, ctx)
        return Proposal(self._mutate(children[: self.size], ctx), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return merge(state, trial)

    def _cross(self, mother: Array, father: Array, ctx: Context) -> Array:
        """Return one child for each row. Row i and row i + len(mother) / 2 are of one couple, and share their draws."""
        couple_count = len(mother) // 2
        n = self.crossover_index + 1
        low = jnp.minimum(mother, father)
        high = jnp.maximum(mother, father)
        u, takes_part, swap = jnp.tile(ctx.random.uniform(3, couple_count, mother.shape[1]), (1, 2, 1))
        is_crossed_couple = jnp.tile(ctx.random.uniform(couple_count, 1), (2, 1)) < self.crossover
        crosses = is_crossed_couple & (takes_part < 0.5) & (high - low > 1e-14)
        gap = jnp.where(crosses, high - low, 1)

        def spread(margin: Array, u: Array) -> Array:
            a = u * (2 - (1 / (1 + 2 * margin)) ** n)
            return power(jnp.where(a <= 1, a, 1 / (2 - a)), 1 / n)

        is_daughter = jnp.arange(len(mother))[:, None] < couple_count
        is_lower = (swap < 0.5) == is_daughter
        margin = jnp.where(is_lower, low - ctx.low, ctx.high - high) / gap
        child = (low + high + jnp.where(is_lower, -gap, gap) * elementwise(spread, margin, u)) / 2
        child = jnp.where(crosses, child, jnp.where(is_daughter, mother, father))
        return materialize(jnp.clip(child, ctx.low, ctx.high))

    def _mutate(self, y: Array, ctx: Context) -> Array:
        n = self.mutation_index + 1
        u, chance = ctx.random.uniform(2, *y.shape)

        def shift(place: Array, u: Array) -> Array:
            edge, room = 2 * jnp.minimum(u, 1 - u), jnp.where(u <= 0.5, 1 - place, place)
            return jnp.where(u <= 0.5, 1, -1) * (power(edge + (1 - edge) * room**n, 1 / n) - 1)

        moved = y + (ctx.high - ctx.low) * elementwise(shift, ctx.in_unit_cube(y), u)
        return jnp.where(chance < min(0.5, 1 / y.shape[1]), moved, y)

from jaxopt_meta.core.optimizer import Optimizer, Phase


class Sequential(Optimizer):
    """A search on the host that models the points so far, and asks for one more in each iteration."""

    default_population = 10
    host = True

    @property
    def cost(self) -> int:
        return 1

    def phases(self) -> tuple[Phase, ...]:
        return (Phase(self.ask, self.tell, 1),)

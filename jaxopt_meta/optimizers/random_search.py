from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal


class RandomSearch(Optimizer):
    """Random search.

    Every point is uniform in the box: the baseline that an optimizer has to beat.
    """

    @property
    def name(self) -> str:
        return "random"

    def init(self, start: Population, ctx: Context) -> None:
        return None

    def ask(self, state: None, ctx: Context) -> Proposal:
        return Proposal(ctx.in_box(ctx.random.uniform(self.size, len(ctx.low))), state)

    def tell(self, state: None, trial: Population, ctx: Context) -> None:
        return None

"""Choosing how many iterations run between two reads from the device. The choice does not affect the results."""

_MIN_SECONDS = 0.05  # after a faster call of the engine, the next one gets more chunks
_MAX_SECONDS = 0.4
_GROWTH_FACTOR = 4
_MAX_CHUNK_COUNT = 2**16

_MAX_CHUNK_COORDINATES = 2**26  # about 10 ms of an H100
MIN_CHUNK_STEPS = 2  # XLA removes a loop of one step, and the result could round differently
_MAX_SUITE_CHUNK_STEPS = 32
_MAX_USER_CHUNK_STEPS = 8  # a user's objective may be far slower than its size suggests


def choose_chunk_steps(coordinate_count: int, has_user_objective: bool) -> int:
    """Return the trip count of an accelerator's loop, for steps that evaluate up to `coordinate_count` coordinates."""
    max_steps = _MAX_USER_CHUNK_STEPS if has_user_objective else _MAX_SUITE_CHUNK_STEPS
    return max(MIN_CHUNK_STEPS, min(max_steps, _MAX_CHUNK_COORDINATES // coordinate_count))


class ChunkCounter:
    """Adapts the chunks per call of the engine, so that reads cost little and Ctrl-C still responds quickly."""

    def __init__(self, chunk_iterations: int, can_grow: bool) -> None:
        self.chunk_iterations = chunk_iterations
        self._max_count = _MAX_CHUNK_COUNT if can_grow else 1
        self._count = 1

    @property
    def iteration_count(self) -> int:
        return self._count * self.chunk_iterations

    def update(self, seconds: float) -> None:
        """Adapt to the duration of the last call."""
        if seconds < _MIN_SECONDS:
            self._count = min(_GROWTH_FACTOR * self._count, self._max_count)
        elif seconds > _MAX_SECONDS:
            self._count = max(self._count // _GROWTH_FACTOR, 1)

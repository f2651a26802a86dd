"""Whether the optimizers of a comparison had equal budgets."""

import numpy as np
from numpy.typing import ArrayLike

_MAX_EQUAL_BUDGET_RATIO = 1.02  # the most evaluations over the fewest


def has_unequal_budgets(evaluation_counts: ArrayLike) -> bool:
    """Return whether the evaluations spent differ too much for a comparison to be fair."""
    return bool(np.max(evaluation_counts) > _MAX_EQUAL_BUDGET_RATIO * np.min(evaluation_counts))

"""Tables, statistics and figures of a study. Each function takes a `Study`, and returns a DataFrame or a Figure.

Names load on first use, so that a table does not wait for matplotlib.
"""

from jaxopt_meta.core import lazy

_MODULES = {
    "summaries": ("results", "evaluations", "runtime", "runtime_by_problem", "complexity", "parameters", "functions"),
    "comparisons": ("rank_sum", "paired_t", "signed_rank", "wins", "friedman", "pairwise"),
    "scores": ("official_score",),
    "figures.curves": ("convergence", "exploration", "ecdf"),
    "figures.spreads": ("error_boxes", "std_boxes", "runtime_bars"),
    "figures.ranking": ("critical_difference",),
    "figures.surfaces": ("landscapes",),
}
__all__, __getattr__, __dir__ = lazy.exports(__name__, _MODULES)

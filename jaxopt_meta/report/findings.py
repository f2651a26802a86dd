"""What the tests found, in words."""

import pandas as pd

from jaxopt_meta.errors import counted
from jaxopt_meta.report.significance import ALPHA


def findings(control: str, ranks: pd.DataFrame, across: pd.DataFrame, per_problem: pd.DataFrame) -> list[str]:
    """From the tables of `friedman`, `signed_rank` and `rank_sum`."""
    lines, several = [], len({*ranks["problems"], *across["problems"]}) > 1

    def prefix(group: object) -> str:
        return f"{group}: " * several

    for group, own in ranks.groupby("problems", sort=False):
        lowest, count, p = own["mean_rank"].iloc[0], own["count"].iloc[0], own["p"].iloc[0]
        leaders = list(own["optimizer"][own["mean_rank"] == lowest])
        verb = "share" if len(leaders) > 1 else "has"
        lead = f"{_listed(leaders)} {verb} the best mean rank, {lowest:.2f} of {len(own)}"
        test = "differ significantly" if p < ALPHA else "do not differ significantly"
        test = f"The ranks {test} (Friedman, p = {p:.2g})"
        test = "Too few problems differ for the ranks ever to be significant" if own["note"].iloc[0] else test
        lines.append(f"{prefix(group)}{lead}, over {counted(count, 'problem')}. {test}.")
    for group, own in across.groupby("problems", sort=False):
        words = {
            "win": "significantly better than",
            "tie": "not significantly different from",
            "loss": "significantly worse than",
        }
        parts = [
            f"{words[outcome]} {_listed(list(own['optimizer'][own['outcome'] == outcome]))}"
            for outcome in words
            if (own["outcome"] == outcome).any()
        ]
        if (own["note"] != "").all():
            lines.append(f"{prefix(group)}Too few problems differ for a test across them ever to be significant.")
        else:
            test = "signed-rank test" + f", Holm over its {len(own)} rivals" * (len(own) > 1)
            lines.append(f"{prefix(group)}Across the problems, {control} is {'; '.join(parts)} ({test}).")
    if len(per_problem):
        won, tied, lost = ((per_problem["outcome"] == outcome).sum() for outcome in ("win", "tie", "loss"))
        lines.append(f"Problem by problem, {control} wins {won}, ties {tied} and loses {lost} of its rank-sum tests.")
    if small := (per_problem["note"] != "").sum():
        lines.append(f"{small} of these have too few runs ever to be significant, so their ties are no evidence.")
    if ranks.empty and across.empty:
        lines.append("No two optimizers have runs on the same problem, so there is nothing to compare.")
    return lines


def _listed(names: list[str]) -> str:
    return " and ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else names[0]

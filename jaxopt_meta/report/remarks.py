"""A study's settings, and what limits its figures, in words."""

from jaxopt_meta.errors import counted
from jaxopt_meta.report import samples
from jaxopt_meta.report.budgets import has_unequal_budgets
from jaxopt_meta.study.official.rules import COMPETITIONS
from jaxopt_meta.study.tables import Study


def setting(study: Study, dim: int) -> str:
    """Such as "CEC2017, D = 10, 30 runs of 1,000 iterations, seed 0, float64. ..."."""
    settings = study.settings
    suites = dict.fromkeys(problem.suite.upper() for problem in study.problems.values() if problem.suite)
    evaluations = COMPETITIONS[settings.official].budgets[dim] if settings.official else settings.evaluations
    budget = (
        f"{settings.iterations:,} iterations" if settings.iterations else f"{evaluations or 10_000 * dim:,} evaluations"
    )
    runs = f"{counted(settings.runs, 'run')} of {budget}"
    text = ", ".join([*suites, f"D = {dim}", runs, f"seed {settings.seed}", settings.dtype])
    if settings.official:
        rule = COMPETITIONS[settings.official].runs
        text += f". Under the official rules{f', which ask for {rule} runs' * (rule != settings.runs)}"
    return text + (". Functions are numbered as in the organisers' code." if suites else ".")


def describe_ties(study: Study) -> str:
    """Name the differences that count as ties."""
    suite_count = sum(study.get_error_threshold(key) > 0 for key in study.problems)
    if not suite_count or study.settings.dtype == "float32":
        return "rounding"
    return "1e-08" if suite_count == len(study.problems) else "rounding (1e-08 on a suite's functions)"


def describe_runs_below_optimum(study: Study) -> list[str]:
    return [
        f"{name} (D = {dim}) has {counted(len(runs), 'run')} below the optimum declared for it, "
        f"{study.problems[name, dim].optimum:g}, by up to {-runs['error'].min():.3g} "
        f"({', '.join(runs['optimizer'].unique())}). Its errors are negative: check the optimum, the objective and any "
        "noise."
        for (name, dim), runs in samples.find_runs_below_optimum(study).items()
    ]


def limits(study: Study) -> list[str]:
    """What a reader must know before comparing the figures."""
    notes = []
    for dim, runs in study.runs.groupby("dim", sort=False) if study.settings.iterations else ():
        spent = runs.groupby("optimizer", sort=False)["evaluations"].mean()
        if has_unequal_budgets(spent):
            notes.append(
                f"Budgets were unequal at D = {dim}: {spent.idxmax()} spent {spent.max():,.0f} evaluations a run, "
                f"and {spent.idxmin()} {spent.min():,.0f}."
            )
    if study.settings.dtype == "float32":
        optima = {key: problem.optimum for key, problem in study.problems.items() if problem.optimum}
        sizes = sorted(float(samples.compute_tolerance(study, key, optimum)) for key, optimum in optima.items())
        span = " to ".join(dict.fromkeys(f"{size:.1e}" for size in sizes[:1] + sizes[-1:]))
        notes.append(
            f"The smallest error that float32 can resolve at the optimum of these functions is {span}."
            if sizes
            else "float32 resolves about seven significant digits."
        )
    if study.missing:
        notes.append(
            f"{counted(study.missing, 'run')} of the study {'are' if study.missing > 1 else 'is'} not finished."
        )
    if len(study.cells) < len(samples.labels(study)) * study.cells.groupby(["problem", "dim"]).ngroups:
        notes.append("Some optimizers have no runs on some problems. Each comparison uses those that both sides have.")
    if (counts := study.cells.groupby("optimizer", sort=False)["runs"].min()).nunique() > 1:
        notes.append(
            f"The numbers of runs differ: {counts.idxmax()} has {counts.max()}, and {counts.idxmin()} {counts.min()}."
        )
    if lost := int((study.runs["best"].abs() == float("inf")).sum()):
        notes.append(f"{counted(lost, 'run')} found no finite value, which ranks worst.")
    for label, optimizer in study.optimizers.items():
        if optimizer.caveat or optimizer.imported:
            notes.append(f"{label} {optimizer.caveat or 'was imported from result files'}.")
    return notes

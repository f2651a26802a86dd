"""Metaheuristics and the CEC2017 and CEC2022 functions in JAX.

Names load on first use, so importing the package is instant and loads neither JAX nor pandas.
"""

from typing import TYPE_CHECKING

from jaxopt_meta.core import lazy

if TYPE_CHECKING:
    from jaxopt_meta import learn as learn
    from jaxopt_meta import optimizers as optimizers
    from jaxopt_meta import report as report
    from jaxopt_meta.core.optimizer import Context as Context
    from jaxopt_meta.core.optimizer import Optimizer as Optimizer
    from jaxopt_meta.core.optimizer import Phase as Phase
    from jaxopt_meta.core.optimizer import Population as Population
    from jaxopt_meta.core.optimizer import Proposal as Proposal
    from jaxopt_meta.core.problem import Problem as Problem
    from jaxopt_meta.core.space import Choice as Choice
    from jaxopt_meta.core.space import Float as Float
    from jaxopt_meta.core.space import Int as Int
    from jaxopt_meta.papers.reproduce import reproduce as reproduce
    from jaxopt_meta.problems import cec2017 as cec2017
    from jaxopt_meta.problems import cec2022 as cec2022
    from jaxopt_meta.problems import suite as suite
    from jaxopt_meta.report.write import write_report as write_report
    from jaxopt_meta.study.audit import centre_bias as centre_bias
    from jaxopt_meta.study.benchmark import IncompleteStudy as IncompleteStudy
    from jaxopt_meta.study.benchmark import benchmark as benchmark
    from jaxopt_meta.study.iohanalyzer import export_iohanalyzer as export_iohanalyzer
    from jaxopt_meta.study.minimize import AskTell as AskTell
    from jaxopt_meta.study.minimize import maximize as maximize
    from jaxopt_meta.study.minimize import minimize as minimize
    from jaxopt_meta.study.official.results import export_official as export_official
    from jaxopt_meta.study.official.results import import_official as import_official
    from jaxopt_meta.study.result import Result as Result
    from jaxopt_meta.study.store import load_study as load_study
    from jaxopt_meta.study.tables import Study as Study

_MODULES = {
    "core.optimizer": ("Context", "Optimizer", "Phase", "Population", "Proposal"),
    "core.problem": ("Problem",),
    "core.space": ("Choice", "Float", "Int"),
    "papers.reproduce": ("reproduce",),
    "report.write": ("write_report",),
    "problems": ("cec2017", "cec2022", "suite"),
    "study.audit": ("centre_bias",),
    "study.benchmark": ("IncompleteStudy", "benchmark"),
    "study.iohanalyzer": ("export_iohanalyzer",),
    "study.official.results": ("export_official", "import_official"),
    "study.store": ("load_study",),
    "study.minimize": ("AskTell", "maximize", "minimize"),
    "study.result": ("Result",),
    "study.tables": ("Study",),
}
__all__, __getattr__, __dir__ = lazy.exports(__name__, _MODULES, ("learn", "optimizers", "report"))

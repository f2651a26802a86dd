"""Prints mealpy's CPU nanoseconds per evaluation, on a sample of opfunu's CEC2017 at D = 10.

They pin an old NumPy, so they need an environment of their own: pip install mealpy opfunu "setuptools<80"
"""

import time

from mealpy import GWO, HHO, MFO, SCA, WOA, FloatVar
from opfunu.cec_based import cec2017

kinds = [GWO.OriginalGWO, WOA.OriginalWOA, HHO.OriginalHHO, SCA.OriginalSCA, MFO.OriginalMFO]
seconds = evaluations = 0
for number in range(1, 30):  # opfunu leaves out F2
    function = getattr(cec2017, f"F{number}2017")(ndim=10)
    problem = {"obj_func": function.evaluate, "bounds": FloatVar(function.lb, function.ub), "log_to": None}
    start = time.process_time()
    kinds[number % len(kinds)](epoch=40, pop_size=50).solve(problem, seed=number)
    seconds += time.process_time() - start
    evaluations += function.n_fe
print(seconds / evaluations * 1e9)

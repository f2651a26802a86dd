"""What a study's folder records of its optimizers and problems."""

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.study import space_text
from jaxopt_meta.study.fingerprint import fingerprint, is_built_in, optimizer_fingerprint
from jaxopt_meta.study.jobs import Objectives
from jaxopt_meta.study.records import BYTECODE_PATH, OptimizerRecord, ProblemRecord, get_bytecode_version, versions


def optimizer_record(optimizer: Optimizer, package_digest: str) -> OptimizerRecord:
    """Describe an optimizer. `package_digest` is empty for a study that is not stored, which needs no fingerprint."""
    parameters = {name: space_text.to_plain_value(getattr(optimizer, name)) for name in optimizer.defaults()}
    parameters["population"] = optimizer.population or optimizer.population_rule or optimizer.default_population
    code = {}
    if package_digest and not is_built_in(optimizer):
        code = optimizer_fingerprint(optimizer, stable=True) | _describe_bytecode()
    return OptimizerRecord(optimizer.name, parameters, code, optimizer.caveat, package_digest=package_digest)


def problem_record(problem: Problem, objectives: Objectives, package_digest: str) -> ProblemRecord:
    bounds = [list(pair) for pair in problem.bounds]
    if isinstance(problem, CECProblem):
        return ProblemRecord(problem.optimum, bounds, {}, {}, problem.suite, problem.number, package_digest)
    if problem.jit:
        objectives[problem]  # tracing refuses a faulty objective before any job starts
    return ProblemRecord(
        optimum=problem.optimum,
        bounds=bounds,
        space=space_text.format_space(problem.space),
        fingerprint=_fingerprint_objective(problem, objectives) if package_digest else {},
        package_digest=package_digest,
        choices=space_text.format_choices(problem.space),
    )


def _fingerprint_objective(problem: Problem, objectives: Objectives) -> dict[str, str]:
    code = fingerprint(problem.function, stable=True) | _describe_bytecode()
    program = getattr(objectives[problem].formula, "digest", None) if problem.jit else None
    if isinstance(program, bytes):
        arrays = fingerprint(list(objectives[problem].data))["code"]
        return code | {"program": program.hex()[:16], "captured arrays": arrays}
    code |= {f"space.{path}": digest for path, digest in fingerprint(problem.space.named, stable=True).items()}
    return code | {"calling convention": f"jit={problem.jit}, batch={problem.batch}"}


def _describe_bytecode() -> dict[str, str]:
    return {BYTECODE_PATH: get_bytecode_version(versions()["python"])}

"""Benchmark functions."""

from jaxopt_meta.problems.cec import cec2017, cec2022, suite

__all__ = ["cec2017", "cec2022", "suite"]

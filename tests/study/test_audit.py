import pandas as pd
import pytest

import jaxopt_meta as jm


class Shrinker(jm.optimizers.RandomSearch):
    """Random search in a box that closes in on the origin."""

    name = "shrinker"

    def ask(self, state, ctx):
        return super().ask(state, ctx).x * 0.5**ctx.t, state


def test_it_tells_a_pull_to_the_origin_from_none(tmp_path):
    table = jm.centre_bias(["random", Shrinker()], dim=3, runs=5, evaluations=1200, out=tmp_path)
    assert table["biased"].to_dict() == {"shrinker": True, "random": False}
    shifted = jm.load_study(tmp_path).runs.query("optimizer == 'shrinker' and problem == 'sphere-shifted'")["best"]
    assert table["sphere"]["shrinker"] == pytest.approx(shifted.median() / 1e-8)
    assert 0.3 < table["ratio"]["random"] < 3
    assert pd.read_csv(tmp_path / "centre_bias.csv")["ratio"].tolist() == pytest.approx(table["ratio"].tolist())


def test_huge_dim_is_rejected_before_the_problems_are_built():
    with pytest.raises(ValueError, match=r"dim=1,000,000,000,000 needs about .* GB"):
        jm.centre_bias("de", dim=10**12)

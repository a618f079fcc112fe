"""A prior is integrated rightly, or refused at once."""

import numpy as np
import pytest
import sympy.stats as st
from scipy import special, stats

from empulse_nb.costs.priors import compile_prior

SAME = [
    (st.Arcsin("x", -1, 4), stats.arcsine(-1, 5)),
    (st.BetaPrime("x", 0.3, 3), stats.betaprime(0.3, 3)),
    (st.BoundedPareto("x", 2, 1, 5), stats.truncpareto(2, 5)),
    (st.Chi("x", 1), stats.chi(1)),
    (st.Dagum("x", 0.1, 4, 2), stats.burr(4, 0.1, scale=2)),
    (st.FDistribution("x", 1, 9), stats.f(1, 9)),
    (st.Frechet("x", 4, 2, 1), stats.invweibull(4, 1, 2)),
    (st.GammaInverse("x", 4, 2), stats.invgamma(4, scale=2)),
    (st.Gumbel("x", 2, 1e5), stats.gumbel_r(1e5, 2)),
    (st.LogLogistic("x", 2, 4), stats.fisk(4, scale=2)),
    (st.Logistic("x", 3, 0.001), stats.logistic(3, 0.001)),
    (st.PowerFunction("x", 0.1, 2, 3), stats.powerlaw(0.1, 2)),
    (st.RaisedCosine("x", 1, np.pi), stats.cosine(1)),
    (st.Rayleigh("x", 300), stats.rayleigh(scale=300)),
    (st.Reciprocal("x", 1, 100), stats.loguniform(1, 100)),
    (st.StudentT("x", 5), stats.t(5)),
    (st.Trapezoidal("x", 0, 1, 3, 4), stats.trapezoid(0.25, 0.75, 0, 4)),
    (st.UniformSum("x", 2), stats.triang(0.5, 0, 2)),
    (st.WignerSemicircle("x", 2), stats.semicircular(0, 2)),
]


@pytest.mark.parametrize("variable, same", SAME, ids=[same.dist.name for _, same in SAME])
def test_a_family_agrees_with_scipy(variable, same):
    prior, shares = compile_prior(variable, [])(), np.array([0.1, 0.5, 0.9])
    assert prior.mean == pytest.approx(same.mean(), abs=1e-4 * same.std())
    assert prior.moments(same.ppf(shares))[0] == pytest.approx(shares, abs=0.02)
    assert prior.ppf(shares) == pytest.approx(same.ppf(shares), abs=0.03 * same.std())


@pytest.mark.parametrize("a, b", [(2, 3), (0.5, 0.5), (5, 1)])
def test_kumaraswamy_ends_at_one(a, b):
    prior = compile_prior(st.Kumaraswamy("x", a, b), [])()
    assert prior.mean == pytest.approx(b * special.beta(1 + 1 / a, b))
    assert prior.moments(np.array([0.3]))[0] == pytest.approx(1 - (1 - 0.3**a) ** b)
    assert prior.moments(np.array([1.0]))[1] == pytest.approx(prior.mean)


@pytest.mark.parametrize("variable", [st.Cauchy("x", 0, 1), st.Levy("x", 0, 1), st.LogLogistic("x", 1, 0.9)], ids=str)
def test_a_prior_without_a_mean_is_refused(variable):
    with pytest.raises(ValueError, match="cannot be integrated"):
        compile_prior(variable, [])()

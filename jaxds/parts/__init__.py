"""Ready-made parts for a `Crowd`. Each has `of(data)`, which gives a start for those labels.

    crowd = jaxds.Crowd(parts.MACE.of(data), parts.Regression.of(data, ["length"]))

A distribution is held as the log-odds of each outcome but the first, against the first.
"""

from jaxds.parts.chain import Chain
from jaxds.parts.gaussian import Gaussian
from jaxds.parts.given_prior import GivenPrior
from jaxds.parts.glad import GLAD
from jaxds.parts.grades import Grades
from jaxds.parts.low_rank import LowRank
from jaxds.parts.mace import MACE
from jaxds.parts.matrices import Matrices
from jaxds.parts.one_coin import OneCoin
from jaxds.parts.pooled import Pooled
from jaxds.parts.random_effect import Quadrature, RandomEffect
from jaxds.parts.regression import Regression
from jaxds.parts.shares import KnownShares, Shares

__all__ = [
    "GLAD",
    "MACE",
    "Chain",
    "Gaussian",
    "GivenPrior",
    "Grades",
    "KnownShares",
    "LowRank",
    "Matrices",
    "OneCoin",
    "Pooled",
    "Quadrature",
    "RandomEffect",
    "Regression",
    "Shares",
]

# The public interface. `__init__.py` imports each name from here on first use.
from . import datasets as datasets
from .analysis.dispatch import plan as plan
from .analysis.identifiability import diagnose as diagnose
from .analysis.influence import influence as influence
from .analysis.uncertainty import intervals as intervals
from .api import fit as fit
from .data import Annotations as Annotations
from .density import LogDensity as LogDensity
from .errors import InputError as InputError
from .errors import JaxdsWarning as JaxdsWarning
from .errors import NotApplicableError as NotApplicableError
from .errors import TooLargeError as TooLargeError
from .estimators.em import fit_em as fit_em
from .estimators.kl import fit_kl as fit_kl
from .estimators.spa import spa as spa
from .io.read import read as read
from .io.saved import Model as Model
from .io.saved import load as load
from .methods import METHODS as METHODS
from .model import Params as Params
from .model import implied_pairs as implied_pairs
from .model import log_likelihood as log_likelihood
from .model import map_labels as map_labels
from .model import ml_labels as ml_labels
from .model import posterior as posterior
from .moments import Moments as Moments
from .moments import cooccurrence as cooccurrence
from .moments import expected_moments as expected_moments
from .result import Result as Result
from .simulation import random_params as random_params
from .simulation import simulate as simulate
from .soft import soft_labels as soft_labels
from .solve import Solution as Solution
from .votes import from_vote as from_vote
from .votes import vote as vote

__version__: str

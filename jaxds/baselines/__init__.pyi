from .spectral_em import spectral as spectral
from .triple_admm import tensor_admm as tensor_admm

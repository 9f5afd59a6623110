"""Population models: products of factors, each with its priors."""

from sirenkit.populations.base import Factor, Model, Population
from sirenkit.populations.binned.specification import Binning, binned_gp, correlated_gp
from sirenkit.populations.chains import ChainPrior, read_chain
from sirenkit.populations.registry import model
from sirenkit.populations.sources import Sources

__all__ = [
    "Binning",
    "ChainPrior",
    "Factor",
    "Model",
    "Population",
    "Sources",
    "binned_gp",
    "correlated_gp",
    "model",
    "read_chain",
]

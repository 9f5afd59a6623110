"""Distances and volumes in flat cosmologies."""

from sirenkit.cosmology.models import (
    COSMOLOGY_NAMES,
    LCDM,
    PRIMARY_PARAMETERS,
    SPEED_OF_LIGHT_KM_S,
    CosmologyModel,
    split_name,
)

__all__ = [
    "COSMOLOGY_NAMES",
    "LCDM",
    "PRIMARY_PARAMETERS",
    "SPEED_OF_LIGHT_KM_S",
    "CosmologyModel",
    "split_name",
]

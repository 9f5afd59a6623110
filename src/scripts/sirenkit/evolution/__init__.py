"""A test, from the data alone, for a mass spectrum that changes with redshift."""

from sirenkit.evolution.check import MAX_EVENTS, EvolutionCheck, check_evolution

__all__ = ["MAX_EVENTS", "EvolutionCheck", "check_evolution"]

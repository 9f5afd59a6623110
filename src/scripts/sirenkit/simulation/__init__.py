"""Simulated catalogues with known truths. Only ``network.Network`` needs the ``simulate`` extra."""

from sirenkit.simulation.campaign import Campaign, Survey, one_year
from sirenkit.simulation.detector import Detector
from sirenkit.simulation.release import Release, simulate
from sirenkit.simulation.scenario import Scenario, load_scenario
from sirenkit.simulation.scenarios import GWTC3_LIKE, HEAVY_PEAK, MDC_TABLE_1, NARROW_PEAK, SCENARIOS
from sirenkit.simulation.sealing import compare, open_truth, unblind

__all__ = [
    "GWTC3_LIKE", "HEAVY_PEAK", "MDC_TABLE_1", "NARROW_PEAK", "SCENARIOS", "Campaign", "Detector", "Release",
    "Scenario", "Survey", "compare", "load_scenario", "one_year", "open_truth", "simulate", "unblind",
]  # fmt: skip

"""A test, from the samples alone, for masses that are in the source frame.

Within one event's posterior, the detector-frame chirp mass is nearly independent of the distance, or rises
with it. The source-frame one is that divided by 1 + z, so the slope of its logarithm against ln(1 + z) is
lower by one.
"""

import numpy as np

from sirenkit.catalog.dataset import Dataset, WeightedSamples
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.errors import InputError

_MIN_SLOPE = -0.5  # halfway between the two frames
_MIN_EVENTS, _MAX_EVENTS = 3, 200
_MIN_SAMPLES, _MAX_SAMPLES = 20, 2000  # of each event


def _fit_slope(event: WeightedSamples) -> tuple[float, float]:
    """Return the least-squares slope of ln(chirp mass) against ln(1 + z), and its standard error."""
    event = event.take(slice(None, None, -(-len(event.weight) // _MAX_SAMPLES)))
    ln_1pz = np.log1p(LAL_PLANCK15.compute_redshift(event.d_l_mpc))
    x, y = ln_1pz - ln_1pz.mean(), event.ln_chirp_mass_det - event.ln_chirp_mass_det.mean()
    slope = x @ y / (x @ x)
    return slope, np.std(y - slope * x) / np.sqrt(x @ x)


def check_mass_frame(dataset: Dataset) -> None:
    """Raise ``InputError`` if the better measured half of the events clearly has source-frame masses."""
    events = map(
        dataset.events.__getitem__, range(0, len(dataset.events), -(-len(dataset.events) // _MAX_EVENTS))
    )
    fits = [_fit_slope(x) for x in events if len(x.weight) >= _MIN_SAMPLES and np.ptp(x.d_l_mpc) > 0]
    if len(fits) < _MIN_EVENTS:
        return
    slopes, errors = np.transpose(sorted(fits, key=lambda fit: fit[1])[: (len(fits) + 1) // 2])
    if np.median(slopes + 3 * errors) < _MIN_SLOPE:
        raise InputError(
            f"{dataset.source}: the masses are in the source frame, since within an event the chirp mass "
            f"follows (1 + z)^{np.median(slopes):.2f}; multiply them by 1 + z, or convert them "
            "with --frame source"
        )

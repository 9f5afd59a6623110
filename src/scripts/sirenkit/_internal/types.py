"""Type aliases that many modules use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, NDArray[Any]]
Params = Mapping[str, Any]

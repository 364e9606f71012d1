"""Everything that training hands to scoring."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Tables(NamedTuple):
    pseudonyms: NDArray[np.uint64]
    starts: NDArray[np.int64]
    bought: NDArray[np.int32]
    weight: NDArray[np.float32]
    neighbours: NDArray[np.int32]
    strengths: NDArray[np.float32]

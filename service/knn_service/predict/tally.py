"""What a predictor has answered, for a server's metrics."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(slots=True)
class Tally:
    """`outcomes` has class codes or means, a few rows at a time. `unusual` is as in `Queries`."""

    n_rows: int = 0
    unusual: np.ndarray | None = None
    outcomes: list[np.ndarray] = field(default_factory=list)

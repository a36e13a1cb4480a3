"""When a run earns a second, narrower compilation of its step.

Attention is padded to a run's longest row, so one long sentence would slow every step.
"""

import numpy as np
from jaxtyping import Bool, Int

# Padded cells of attention that a CPU computes in about the time that it takes to compile a step.
_CELLS_OF_A_COMPILATION = 5e7
_SHARES = np.linspace(0.5, 1, 26)


def narrow_steps(longest: Int[np.ndarray, "steps 2"], rows: int) -> Bool[np.ndarray, "steps"]:
    """From each step's longest source and target. None is narrow unless that saves time."""
    limits = np.quantile(longest, _SHARES, axis=0, method="lower")
    fits = np.asarray((longest <= limits[:, None]).all(axis=2))
    savings = fits.sum(axis=1) * rows * (longest.max(axis=0).sum() ** 2 - limits.sum(axis=1) ** 2)
    return fits[savings.argmax()] & (savings.max() > _CELLS_OF_A_COMPILATION)

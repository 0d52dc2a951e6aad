"""What the default models for defects and for components share: a finder, and a judge."""

import numpy as np


def score_of(found: np.ndarray, presence: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """The judge's word counts most, and a well-placed box ranks higher."""
    return found**0.25 * presence**0.75 * (0.4 + 0.6 * fit)

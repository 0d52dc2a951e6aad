"""Albumentations, without its update check, and seeded for each batch."""

import random

import numpy as np

from aoi.pipeline.system.privacy import opted_out

with opted_out():
    import albumentations as albumentations


def seed(augment: albumentations.Compose, rng: np.random.Generator) -> None:
    """Make the transforms of `augment` share the random generator `rng`.

    Its own `set_random_seed` gives every transform the same seed, so they would all fire together.
    """
    augment.set_random_state(rng, random.Random(int(rng.integers(2**31))))

"""The two looks, on a scan and its template."""

from functools import partial

from torch import Tensor

from pipeline.models.augmented import Tiles
from pipeline.models.batches import Sampler
from pipeline.models.cascade import samples
from pipeline.models.job import Job
from pipeline.models.layers import channels_first
from pipeline.models.recipes import Recipe
from pipeline.models.two_looks.networks import TwoLooks


class Cascade(TwoLooks):
    channels, most_peaks = 2, 128

    def sampler(self, job: Job, recipe: Recipe) -> Sampler:
        return Sampler(partial(samples.draw_pool, Tiles(job), recipe.batch_size), samples.POOL)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        output = self.finder(channels_first(batch["crops"]))
        return self.finder.loss(output, batch["boxes"], batch["labels"]) + self.judge.loss(batch)

"""The two looks, on a scan and its template."""

from functools import partial

from torch import Tensor

from aoi.pipeline.models.augmented import Tiles
from aoi.pipeline.models.batches import Sampler
from aoi.pipeline.models.cascade import samples
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.layers import channels_first
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.models.two_looks.networks import TwoLooks


class Cascade(TwoLooks):
    channels, most_peaks = 2, 128

    def sampler(self, job: Job, recipe: Recipe) -> Sampler:
        return Sampler(partial(samples.draw_pool, Tiles(job), recipe.batch_size), samples.POOL)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        output = self.finder(channels_first(batch["crops"]))
        return self.finder.loss(output, batch["boxes"], batch["labels"]) + self.judge.loss(batch)

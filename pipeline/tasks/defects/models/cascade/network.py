"""The two-stage detector with two input channels: the scan and its template."""

from functools import partial

from torch import Tensor

from aoi.pipeline.networks.layers import channels_first
from aoi.pipeline.networks.two_stage import TwoStageDetector
from aoi.pipeline.tasks.defects.models.augmentation import TileSource
from aoi.pipeline.tasks.defects.models.cascade import samples
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.training.batches import Sampler
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.network import TensorBatch


class Cascade(TwoStageDetector):
    """The RoI head learns from jittered labels, and from places where the two images differ."""

    channels, most_proposals = 2, 128

    def sampler(self, context: TrainingContext[DefectParams], batch_size: int) -> Sampler:
        return Sampler(partial(samples.draw_pool, TileSource(context), batch_size), samples.POOL)

    def loss(self, batch: TensorBatch) -> Tensor:
        output = self.proposal_net(channels_first(batch["crops"]))
        proposal_loss = self.proposal_net.loss(output, batch["boxes"], batch["labels"])
        return proposal_loss + self.roi_head.loss(batch)

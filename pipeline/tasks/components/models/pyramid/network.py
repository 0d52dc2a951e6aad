"""The two-stage detector with three colour channels, trained with hard negative mining."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.two_stage import ROI_SIDE
from aoi.pipeline.networks.layers import channels_first
from aoi.pipeline.networks.pretrained import Weights
from aoi.pipeline.networks.residual import (
    BLOCKS_PER_STAGE,
    PRETRAINED_WIDTH,
    STEM_LAYERS,
    pretrained_layers,
)
from aoi.pipeline.networks.two_stage import RoIHead, TwoStageDetector
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.components.models.pyramid.levels import SHORTEST
from aoi.pipeline.tasks.components.models.pyramid.runner import EXPERT
from aoi.pipeline.tasks.components.models.pyramid.samples import CROP, RIM, PhotoSource, unpadded
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training import batches
from aoi.pipeline.training.batches import Batch, Sampler
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.network import Graph, TensorBatch
from aoi.pipeline.training.roi_targets import jitter, roi_targets

# Set on the val photos of FICS-PCB.
_FALSE_IOU = 0.4  # below which a peak is a false one
_CROWDING_EXPONENT = 0.7
_PEAKS_PER_CROP = 12
# RoIs for each crop of a batch: of the strongest false peaks, and of parts.
_FALSE_PER_CROP, _TRUE_PER_CROP = 1.2, 1.8
_STAGES, _EXPERT_WIDTH = 3, 32  # of ResNet18, and of the head on it
_EXPERT_EVERY = 2  # RoIs


class PyramidNetwork(TwoStageDetector):
    """The RoI head learns from the proposal network's own false peaks.

    With no template to differ from, nothing else says where the false calls will be.
    """

    channels, most_proposals = 3, 400
    widest_proposal_net = 16  # it sees every pixel of a photo, and so sets the speed

    def sampler(self, context: TrainingContext[PartParams], batch_size: int) -> Sampler:
        return Sampler(partial(PhotoSource(context).draw, batch_size))

    def loss(self, batch: TensorBatch) -> Tensor:
        output = self.proposal_net(channels_first(batch["crops"]))
        boxes, _, owners = self.proposal_net.peaks(output.detach(), _PEAKS_PER_CROP * len(output))
        arrays = {name: tensor.cpu().numpy() for name, tensor in batch.items()}
        chosen = _mine_rois(arrays, boxes.cpu().numpy() + RIM, owners.cpu().numpy())
        rois = {name: torch.from_numpy(array).to(output.device) for name, array in chosen.items()}
        proposal_loss = self.proposal_net.loss(output, batch["boxes"], batch["labels"])
        return proposal_loss + self.roi_loss(rois)

    def roi_loss(self, rois: TensorBatch) -> Tensor:
        """The second stage's loss, on rows of `roi_targets`."""
        return self.roi_head.loss(rois)


class PretrainedPyramid(PyramidNetwork):
    """Adds the expert: a second RoI head, on ResNet18 as fine-tuned from ImageNet.

    It knows rare parts and strange boards better, but is too slow to be asked about every part.
    """

    class_layers = ("roi_head.head.", "expert.head.")
    optional_layers, pretrained_layers = ("expert.",), ("expert.features.",)

    def __init__(self, weights: Weights, classes: int, config: TrainConfig) -> None:
        super().__init__(classes, config)
        features = pretrained_layers(weights, _STAGES)
        features[: STEM_LAYERS + BLOCKS_PER_STAGE].requires_grad_(False)  # halves the cost
        outputs = (PRETRAINED_WIDTH << _STAGES - 1) * (ROI_SIDE >> _STAGES + 1) ** 2
        self.expert = RoIHead(features, outputs, classes, _EXPERT_WIDTH)

    def roi_loss(self, rois: TensorBatch) -> Tensor:
        # Having less to learn, the expert gets only some of the RoIs.
        fewer = {name: rows[::_EXPERT_EVERY] for name, rows in rois.items()}
        return super().roi_loss(rois) + self.expert.loss(fewer)

    def graphs(self, manifest: ModelManifest) -> dict[str, Graph]:
        graphs = super().graphs(manifest)
        return graphs | {EXPERT: replace(graphs["judge"], method="consult")}

    def consult(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, ...]:
        """The expert's `answers`."""
        return self.expert.answers(crops, extents)


def _mine_rois(batch: Batch, peaks: np.ndarray, owners: np.ndarray) -> Batch:
    """`roi_targets` for the strongest false `peaks`, and for jittered labels.

    `owners` has the number of each peak's crop.
    """
    rng, count = np.random.default_rng(batch["seed"]), len(batch["pixels"])
    iou = geometry.iou(peaks[:, None], batch["all_boxes"][owners]).max(1)
    lengths = geometry.sizes(peaks).max(1)
    belongs = lengths > SHORTEST * (batch["levels"][owners] > 0)
    wrong = np.flatnonzero((iou < _FALSE_IOU) & belongs)[: round(_FALSE_PER_CROP * count)]
    # Crowded crops must not dominate. The total is fixed, so that every batch has one shape.
    crops, slots = np.nonzero(batch["labels"] >= 0)
    if not len(crops):
        crops, slots = np.zeros((2, 1), int)
    weights = np.bincount(crops)[crops] ** -_CROWDING_EXPONENT
    total = round((_FALSE_PER_CROP + _TRUE_PER_CROP) * count)
    picks = rng.choice(len(crops), total - len(wrong), p=weights / weights.sum())
    parts = jitter(batch["boxes"][crops[picks], slots[picks]] + RIM, rng)
    proposals = np.concatenate([peaks[wrong], parts])
    crop_of = np.concatenate([owners[wrong], crops[picks]])
    centres = np.clip(geometry.centres(proposals), RIM, RIM + CROP)
    proposals = geometry.around(centres, np.maximum(geometry.sizes(proposals), 2))

    each = []
    for crop in np.unique(crop_of).tolist():
        sample = unpadded(*(batch[key][crop] for key in ("all_boxes", "all_labels", "pixels")))
        rois = roi_targets(sample, proposals[crop_of == crop])
        # In the photo's pixels: a part's true size says much about what it is.
        factor = np.float32(2 ** batch["levels"][crop])
        each.append(rois | {key: rois[key] * factor for key in ("extents", "targets")})
    return batches.concatenate(each)

"""Fetches pretrained weights from Hugging Face, or reads a local copy, and checks their hash."""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.privacy import opted_out

with opted_out():
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

MEAN, DEVIATION = (0.406, 0.456, 0.485), (0.225, 0.224, 0.229)  # of ImageNet, in BGR
_FILE = "model.safetensors"

Weights = Mapping[str, np.ndarray]


class Pretrained(NamedTuple):
    """A network's weights as its makers publish them."""

    name: str
    repository: str
    sha256: str
    megabytes: int

    @property
    def address(self) -> str:
        """Where a browser can fetch the file."""
        return f"https://huggingface.co/{self.repository}/resolve/main/{_FILE}"

    def read(self, local: str | None) -> Weights:
        """The tensors by name, from the file `local` or else from the hub."""
        path = Path(local or self._from_hub())
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"train.weights: {path} cannot be read: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise InputError(
                f"{path} is damaged, or is not {self.name}'s weights; "
                f"replace it with {self.address}"
            )
        return load(data)

    def _from_hub(self) -> str:
        """The path in huggingface_hub's cache. The file is downloaded only if it is not there."""
        if isinstance(cached := try_to_load_from_cache(self.repository, _FILE), str):
            return cached
        notice = f"Downloading pretrained weights ({self.megabytes} MB), once: {self.address}"
        print(notice, file=sys.stderr)
        try:
            return hf_hub_download(self.repository, _FILE)
        except Exception as error:  # the hub's own errors, and those of its HTTP client
            raise InputError(
                f"the pretrained weights could not be downloaded ({type(error).__name__}). Fetch "
                f"{self.address} on another machine, and set train.weights to its path"
            ) from None


RESNET18 = Pretrained(  # trained on ImageNet by Ross Wightman; Apache-2.0
    "ResNet18",
    "timm/resnet18.a1_in1k",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    megabytes=47,
)
DINOV2 = Pretrained(  # by Meta AI; Apache-2.0
    "DINOv2",
    "facebook/dinov2-small",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    megabytes=88,
)

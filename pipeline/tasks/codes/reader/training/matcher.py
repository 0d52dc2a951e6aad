"""Trains the matcher on rendered text, and writes it as an ONNX file.

It says whether a patch shows a whole print of a given character. It sees the patch, the mean print
of that character, which is blank if there is none, and the mean print of the whole font.
"""

import argparse
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.tasks.codes.reader.glyphs import DOTS
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PATCH, PITCH, cut_characters, ink_map
from aoi.pipeline.tasks.codes.reader.training.fonts import Font, load_families
from aoi.pipeline.tasks.codes.reader.training.rendering import SHAPE, Rng, draw_style, print_window
from aoi.pipeline.training.quantise import Recorder, to_int8

# Set by hand.
_STYLES, _WINDOWS = 3500, 16  # and windows in each
_FAMILY_SHARES = 0.34, 0.17, 0.14, 0.11, 0.24  # in the order of `load_families`
_EPOCHS, _BATCH, _LEARNING_RATE = 4, 256, 0.005
_SPOILT = 0.22  # share of the characters
_LOST, _HIDDEN = 0.27, 0.3  # shares of a character's ink, from which it is wiped or blotted
_TOUCHED = 0.06  # share of it, up to which it is still whole
_NO_TEMPLATE, _WRONG_TEMPLATE = 0.2, 0.2  # shares of the examples
_DIFFERENT = 0.96  # correlation below which two characters' mean prints are not the same shape
_EDGE = 7, 10  # px from the window's edge within which a character is cut
_Y, _X = np.indices(SHAPE, np.float32) + 0.5


def _network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(4, 24, 4, 2, 1, bias=False),
        nn.BatchNorm2d(24),
        nn.ReLU(),
        conv(24, 32),
        conv(32, 48, 2),
        conv(48, 48, 2),
        nn.Flatten(),
        nn.Linear(48 * 9, 64),
        nn.ReLU(),
        nn.Linear(64, 1),
        nn.Flatten(0),
    )


def _spoil(
    photo: np.ndarray, ink: np.ndarray, centres: np.ndarray, rng: Rng
) -> tuple[np.ndarray, np.ndarray]:
    """Wipe or blot some characters. Returns the photo, and how far each is towards being spoilt."""
    wiped, blotted = np.zeros(SHAPE, np.float32), np.zeros(SHAPE, np.float32)
    for x, y in centres[rng.random(len(centres)) < _SPOILT]:
        across, down = (_X - x) / PITCH, (_Y - y) / HEIGHT
        if rng.random() < 0.7:
            turn = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.3) * (rng.random() < 0.3)
            is_beyond = across * np.cos(turn) + down * np.sin(turn) > rng.uniform(-0.12, 0.14)
            wiped[is_beyond & (abs(across) < 0.52) & (abs(down) < 0.6)] = 1
        else:
            dx, dy = rng.normal(0, 0.15, 2)
            wide, high = rng.uniform(0.3, 0.62) * np.array([1, rng.uniform(0.6, 1.1)])
            power = rng.choice([2, 2, 6])
            blotted[abs((across - dx) / wide) ** power + abs((down - dy) / high) ** power < 1] = 1
    ground = cv2.morphologyEx(cv2.blur(photo, (2, 2)), cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    ground = cv2.blur(ground, (3, 3)) * rng.uniform(0.95, 1.02)
    darkest = np.quantile(photo[ink > 0.5 * ink.max()], 0.2) * rng.uniform(0.3, 1.1)
    spoilt = photo.astype(np.float32)
    for mask, paint in (wiped, ground), (blotted, darkest):
        spoilt += cv2.GaussianBlur(mask, (5, 5), rng.uniform(0.2, 0.8)) * (paint - spoilt)
    x, y = centres.astype(int).T
    own, harm = (
        cv2.blur(each, (PITCH - 2, HEIGHT))[y, x]
        for each in (ink, ink * (wiped / _LOST + blotted / _HIDDEN))
    )
    middle = cv2.blur(blotted, (PITCH // 2, HEIGHT // 2))[y, x]  # it might hide a bar
    return spoilt.clip(0, 255).astype(np.uint8), np.maximum(harm / (own + 1e-6), 1.5 * middle)


def _examples(families: Sequence[Sequence[Font]], rng: Rng) -> Iterator[tuple[np.ndarray, bool]]:
    """The network's input and the right answer, for the characters of one random style."""
    style, jitter, cut = draw_style(families, _FAMILY_SHARES, rng), rng.uniform(0.5, 1.2), []
    for _ in range(_WINDOWS):
        photo, ink, targets = print_window(style, 0, rng)
        inside = (targets[:, :2] > _EDGE) & (targets[:, :2] < np.subtract(SHAPE[::-1], _EDGE))
        if len(targets := targets[inside.all(1) & (targets[:, 2] < DOTS.start)]):
            photo, harm = _spoil(photo, ink, targets[:, :2], rng)
            # A damaged character is found further from its true centre.
            noise = rng.normal(0, jitter, (len(harm), 2)) * (1 + (harm[:, None] > 1) / 2)
            patches = cut_characters(photo, *ink_map(photo), targets[:, :2] + noise)
            cut.append((patches, targets[:, 2], harm))
    patches, labels, harm = map(np.concatenate, zip(*cut))
    is_whole, inks = harm < _TOUCHED / _LOST, patches[:, 0]
    classes = np.unique(labels[is_whole])
    means = np.array([inks[is_whole & (labels == each)].mean(0) for each in classes])
    font = inks[is_whole].mean(0)
    flat = (np.concatenate([means, inks]) + 1e-3 * font).reshape(-1, font.size)  # none is blank
    likeness = np.corrcoef(flat)
    for index in np.flatnonzero(is_whole | (harm > 1)):
        label, chance, is_right = labels[index], rng.random(), bool(is_whole[index])
        # A misreading names the character that the patch is most like.
        ranked = np.argsort(-likeness[len(classes) + index, : len(classes)])
        if is_right and chance > 1 - _WRONG_TEMPLATE:
            alike = likeness[classes.searchsorted(label), ranked] > _DIFFERENT
            label, is_right = classes[rng.choice(ranked[~alike][:2])], False
        elif not is_right and chance > 0.55:
            label = classes[ranked[0]]
        others = np.flatnonzero(is_whole & (labels == label) & (np.arange(len(labels)) != index))
        template = np.zeros(PATCH, np.float32)
        if len(others) and chance > _NO_TEMPLATE:
            template = inks[others[: rng.choice([1, 2, 99, 99])]].mean(0)
        yield np.stack([*patches[index], template, font]).astype(np.float16), is_right


def train(fonts: Path, styles: int, target: Path) -> None:
    """Train with AdamW and a one-cycle schedule, and write the graph in int8."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    families, network = load_families(fonts, rng), _network()
    examples = [example for _ in range(styles) for example in _examples(families, rng)]
    inputs, answers = (torch.from_numpy(np.array(column)) for column in zip(*examples))
    del examples
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = _EPOCHS * len(inputs) // _BATCH
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    losses = []
    for step in range(1, steps + 1):
        chosen = torch.randint(len(inputs), (_BATCH,))
        batch = inputs[chosen].float().contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(batch).float()
        loss = functional.binary_cross_entropy_with_logits(logits, answers[chosen].float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 1000 == 0 or step == steps:
            print(step, round(np.mean(losses[-200:]), 3), flush=True)
    file, sample = io.BytesIO(), inputs[torch.randint(len(inputs), (2000,))].float()
    torch.onnx.export(
        network,
        (sample[:2],),
        file,  # type: ignore[arg-type]
        input_names=["patches"],
        dynamic_axes={"patches": {0: "characters"}},
        dynamo=False,
    )
    recorder = Recorder(file.getvalue())
    recorder(patches=sample.numpy())
    target.write_bytes(to_int8(file.getvalue(), recorder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", type=Path, help="a folder with the fonts, at any depth")
    parser.add_argument("target", type=Path, help="the ONNX file to write")
    parser.add_argument("--styles", type=int, default=_STYLES)
    arguments = parser.parse_args()
    train(arguments.fonts, arguments.styles, arguments.target)

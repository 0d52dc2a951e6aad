"""The default for codes: read the code, and judge its print by classifying a crop around it."""

from dataclasses import asdict, replace

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.barcodes.model import with_barcodes
from aoi.pipeline.tasks.codes.good_frames import FEW_FRAMES, good_frames
from aoi.pipeline.tasks.codes.locator.lettering import learn_lettering
from aoi.pipeline.tasks.codes.models.spotter.runner import READER, ReaderSettings, SpotterRunner
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.tasks.codes.reader.learning import UNREADABLE, learn_style
from aoi.pipeline.tasks.codes.reader.networks import shipped_graphs
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

# Set on the simulated bottle line.
PRESETS = {
    "quick": TrainConfig(steps=400, batch_size=24, learning_rate=0.008, width=12),
    "default": TrainConfig(steps=5000, batch_size=32, learning_rate=0.005, width=12, int8=True),
    "transfer": TrainConfig(steps=1400, batch_size=32, learning_rate=0.002, width=12, int8=True),
}
_STEPS_FOR_FEW = 800  # longer training would learn so few frames by heart
_THRESHOLD_FOR_FEW = 0.5  # at the least: a frame or two in val cannot show how high good ones score


def train(context: TrainingContext[CodeParams]) -> TrainedModel:
    """Learn what the line's codes look like, and then train the classifier on crops of them."""
    from aoi.pipeline.tasks.codes.models.spotter.network import Spotter
    from aoi.pipeline.training.network_model import train_network

    params, ink = context.params.train, context.params.synthesize.ink
    config = PRESETS[params.preset]
    has_few = len(context.real_samples) < FEW_FRAMES
    if has_few:
        config = replace(config, steps=min(config.steps, _STEPS_FOR_FEW))
    config = config.changed_by(params)
    frames, texts = good_frames(context.real_samples, context.store)
    if not params.read_text:
        settings, graphs = asdict(learn_lettering(frames, ink)), {}
    elif style := learn_style(frames, ink, texts):
        reader = ReaderSettings(
            style=style,
            frame_sizes=sorted({s.image_size for s in context.real_samples if s.image_size}),
            expect=params.expect,
            clock_tolerance=params.clock_tolerance,
        )
        settings = asdict(style.lettering) | {READER: reader.model_dump(mode="json")}
        graphs = shipped_graphs(pretrained=style.needs_recogniser)
    else:
        raise InputError(UNREADABLE)
    trained = train_network(context, Spotter, config, settings, graphs)
    return replace(trained, least_threshold=_THRESHOLD_FOR_FEW) if has_few else trained


MODEL = with_barcodes(ModelCode(train, SpotterRunner))

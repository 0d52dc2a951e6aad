"""The options of `aoi inspect` and `aoi serve`, which are also the keys of a station's settings."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import click

if TYPE_CHECKING:
    from aoi.pipeline.station.line_model import Product
    from aoi.pipeline.station.settings import StationSettings

Command = TypeVar("Command", bound=Callable[..., None])
LOOPBACK = "127.0.0.1"


class Number(click.FloatRange):
    """A number within a range. Click's own type takes `nan` for one."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


def _scale(text: str) -> Literal["auto"] | float:
    return "auto" if text == "auto" else float(text)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{text} is not PORT or HOST:PORT")
    return host.strip("[]") or LOOPBACK, int(port)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def parameters_of(options: Callable[[Any], Any]) -> list[click.Parameter]:
    """The options that a decorator such as `product_options` adds."""
    return click.command()(options(lambda: None)).params


def take_product(values: dict[str, Any]) -> "Product":
    """Remove the values of `product_options` from a command's `values`, and return them."""
    from aoi.pipeline.station.line_model import Product

    own = {
        str(option.name): values.pop(str(option.name)) for option in parameters_of(product_options)
    }
    return Product(own.pop("templates"), own.pop("expect"), own)


def short_form(
    model: Path, values: dict[str, Any], watch: Path | None = None, journal: Path | None = None
) -> "StationSettings":
    """The settings of a station with one camera and one recipe, from a command's other `values`."""
    from aoi.pipeline.station import settings

    recipe = settings.RecipeSettings(1, {settings.UNNAMED: (model, take_product(values))})
    return settings.StationSettings(
        **values,
        cameras={settings.UNNAMED: settings.CameraSettings(watch, journal)},
        recipes={settings.UNNAMED: recipe},
    )


# Each is also a setting of a recipe's camera. All but --template and --expect go to the inspector.
product_options = _together(
    click.option(
        "--template",
        "templates",
        type=click.Path(readable=False),
        multiple=True,
        help="The golden image, or a Gerber file, folder or zip. Repeat it, or name a folder of "
        "templates, to have each scan's found. Without it, a named X_test.jpg takes the "
        "X_temp.jpg beside it. For components, one or several good boards.",
    ),
    click.option(
        "--copper",
        type=click.Choice(["auto", "dark", "bright"]),
        help="Copper's tone in the template. Without it, it is worked out.",
    ),
    click.option(
        "--scale",
        metavar="auto|TIMES",
        type=_scale,
        help="How many times larger the images are than what the model learnt; "
        "1 leaves them alone.",
    ),
    click.option(
        "--placement",
        metavar="FILE",
        type=click.Path(readable=False),
        help="A pick-and-place file, after whose parts the calls on an assembled board are named.",
    ),
    click.option(
        "--points",
        metavar='"R1=X,Y C7=X,Y U2=X,Y"',
        help="The pixels of three of its parts, if it does not fit by itself. They are in the "
        "good board's photo, if there is one.",
    ),
    click.option(
        "--expect",
        metavar="TEXT",
        help="The text that a printed code must have. | parts its lines, and spaces do not count.",
    ),
)

line_options = _together(
    click.option(
        "--host",
        default=LOOPBACK,
        show_default=True,
        help="The address to serve on. Any but loopback needs a token in AOI_TOKEN.",
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=5152,
        show_default=True,
        help="The port to serve on; 0 for any free one.",
    ),
    click.option("--name", help="The line's name on the operator's page. By default this PC's."),
    click.option(
        "--plc",
        metavar="[HOST:]PORT",
        type=_address,
        help="Serve verdicts to a PLC over Modbus TCP, on loopback unless HOST is given.",
    ),
    click.option(
        "--hold",
        metavar="SECONDS",
        type=Number(0, min_open=True),
        default=2.0,
        show_default=True,
        help="How long a frame may take to arrive and wait, and its pass then stand for the PLC.",
    ),
    click.option(
        "--store",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where verdicts and pictures are kept, in place of the usual folder.",
    ),
    click.option(
        "--budget",
        metavar="MB",
        type=click.IntRange(1),
        default=2000,
        show_default=True,
        help="The most disk space that they take.",
    ),
    click.option(
        "--archive",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where verdicts are written as CSV, before the budget pushes them out.",
    ),
    click.option(
        "--sample",
        metavar="SHARE",
        type=Number(0, 1),
        default=0.01,
        show_default=True,
        help="The share of all parts whose pictures are kept, beside rejects and near misses.",
    ),
    click.option(
        "--allow-repeats",
        is_flag=True,
        help="Let a frame pass that equals the one before it, as in a trial without a camera.",
    ),
)

upload_options = _together(
    click.option(
        "--max-size",
        metavar="MB",
        type=Number(0, min_open=True),
        default=300,
        show_default=True,
        help="A larger request is refused with status 413.",
    ),
    click.option(
        "--max-queue",
        type=click.IntRange(1),
        default=32,
        show_default=True,
        help="With so many images waiting, the next is refused with status 503.",
    ),
)

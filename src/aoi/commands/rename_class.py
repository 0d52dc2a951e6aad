"""`aoi rename-class`: renames a class, or merges several."""

import click


@click.command("rename-class")
@click.argument("name")
@click.argument("old", nargs=-1, required=True)
@click.argument("new")
def command(name: str, old: tuple[str, ...], new: str) -> None:
    """Give the class OLD of the dataset NAME the name NEW.

    Several OLD classes, or a NEW that is a class already, are merged into one.
    """
    from aoi.project.actions.editing import rename_classes
    from aoi.project.dataset import Dataset, say

    classes = rename_classes(Dataset.named(name), old, new)
    click.echo(f"{name}: the classes are now {', '.join(classes)}")
    say("Run `dvc repro`, and commit.")

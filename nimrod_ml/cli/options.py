"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)

config = click.argument("config", type=FILE)
folder = click.argument("folder", metavar="DIR", type=FOLDER)
out = click.option("--out", required=True, type=FOLDER, metavar="DIR", help="The output folder.")
threads = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="Default: the batch allocation, or else the usable cores.",
)
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY.PATH=VALUE", help="Override a setting."
)
skip_bad_files = click.option(
    "--skip-bad-files", is_flag=True, help="Go on without bad inputs; list them in bad_files.txt."
)
scheduler = click.option(
    "--scheduler", "client", metavar="ADDRESS", help="Run the tasks on this dask scheduler."
)
label = click.option("--label", help="The experiment's name, above every figure.")
width = click.option("--width", type=click.Choice(["auto", "one-column", "two-column"]))


def reading_trees(command: Callable[..., Any]) -> Callable[..., Any]:
    """The argument and options of every command that reads the trees."""
    for option in (scheduler, skip_bad_files, overrides, threads, out, config):
        command = option(command)
    return command

"""``nimrod-ml``. Each verb imports what it needs only when it runs."""

import atexit
import gc
import os
import sys
from importlib.metadata import files
from pathlib import Path
from typing import Any

import click

import nimrod_ml
from nimrod_ml.cli import options
from nimrod_ml.cli.batch import batch
from nimrod_ml.cli.showing import show_check, show_reduction, show_results
from nimrod_ml.core.files import without_secrets
from nimrod_ml.errors import NimrodError, exit_code


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from nimrod_ml.cli.console import showing_progress

        # Read at import: idle BLAS threads would spin on cores that belong to other jobs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Imports make millions of lasting objects; searching them for garbage costs up to a second.
        gc.set_threshold(200_000, 20, 100)
        # A thread that comes out of a compiled loop would wait 5 ms for one that runs Python.
        sys.setswitchinterval(2e-4)
        atexit.register(gc.freeze)
        try:
            with showing_progress():
                shown = super().invoke(ctx)
            if callable(shown):  # once the progress bars are finished
                shown()
        except (NimrodError, OSError) as error:
            message = "\n".join([f"Error: {error}", *getattr(error, "__notes__", ())])
            click.echo(without_secrets(message), err=True)
            ctx.exit(exit_code(error))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(nimrod_ml.__version__, prog_name="nimrod-ml")
def main() -> None:
    """Study the nuclear liquid-gas transition, from fragment trees to journal figures."""


main.add_command(batch)


@main.command()
@click.option("--out", default="demo", type=options.FOLDER, metavar="DIR", show_default=True)
@options.threads
def demo(out: Path, threads: int | None) -> Any:
    """Simulate the paper's experiment and analyse it."""
    return show_results(nimrod_ml.demo(out, threads=threads), out)


@main.command()
@options.reading_trees
def run(config: Path, out: Path, overrides: tuple[str, ...], **how: Any) -> Any:
    """The whole analysis: reduce, check, then analyse."""
    return show_results(nimrod_ml.run(nimrod_ml.load_config(config, overrides), out, **how), out)


@main.command()
@options.reading_trees
def reduce(config: Path, out: Path, overrides: tuple[str, ...], **how: Any) -> Any:
    """From the trees to DIR/events.root."""
    return show_reduction(
        nimrod_ml.reduce(nimrod_ml.load_config(config, overrides), out, **how), out
    )


@main.command()
@options.reading_trees
def check(config: Path, out: Path, overrides: tuple[str, ...], **how: Any) -> Any:
    """Reduce, then draw DIR/check.html: is the selection sound?"""
    return show_check(nimrod_ml.check(nimrod_ml.load_config(config, overrides), out, **how), out)


@main.command()
@options.config
@options.out
@options.threads
@options.overrides
def analyse(config: Path, out: Path, overrides: tuple[str, ...], threads: int | None) -> Any:
    """From DIR/events.root to the results, figures and report."""
    settings = nimrod_ml.load_config(config, overrides)
    return show_results(nimrod_ml.analyse(settings, out, threads=threads), out)


@main.command()
@options.config
@options.out
@options.threads
@options.overrides
def sensitivity(config: Path, out: Path, overrides: tuple[str, ...], threads: int | None) -> Any:
    """With no data: how large a change could this experiment see?"""
    from nimrod_ml.cli.console import show
    from nimrod_ml.results.response_summary import reach

    found = nimrod_ml.sensitivity(nimrod_ml.load_config(config, overrides), out, threads=threads)
    rows = [(f"{events:,}", reach(own)) for events, own in found.items()]
    header = ("Selected events", "Step that would be found 9 times in 10")
    return lambda: show(rows, [f"Figure: {out / 'plots' / 'sensitivity.pdf'}"], header)


@main.command()
@options.reading_trees
def systematics(config: Path, out: Path, overrides: tuple[str, ...], **how: Any) -> Any:
    """Add the systematic errors that need the trees read again."""
    from nimrod_ml.cli.console import show
    from nimrod_ml.publish.tables import error_rows

    results = nimrod_ml.systematics(nimrod_ml.load_config(config, overrides), out, **how)
    header = ("Quantity", "Value ± statistical (MeV)", "Systematic (MeV)")
    return lambda: show(error_rows(results), [f"Every variation: {out / 'report.html'}"], header)


@main.command()
@options.folder
@options.label
@options.width
@options.overrides
def plot(folder: Path, **look: Any) -> Any:
    """Redraw the figures and report from stored results."""
    return show_results(nimrod_ml.plot(folder, **look), folder)


@main.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=options.FOLDER)
@click.option("--out", default="comparison", type=options.FOLDER, metavar="DIR", show_default=True)
@click.option("--name", "names", multiple=True, help="What to call each run, in order.")
@options.label
@options.width
def compare(folders: tuple[Path, ...], out: Path, **how: Any) -> Any:
    """Overlay several analyses."""
    from nimrod_ml.cli.console import show

    runs = nimrod_ml.compare(folders, out, **how)
    tables = [results.summary for results in runs.values()]
    names = dict.fromkeys(name for table in tables for name in table)
    rows = [(name, *(table.get(name, "") for table in tables)) for name in names]
    return lambda: show(rows, [f"Figures: {out}"], ("", *runs))


@main.command()
@click.argument("trained", type=click.Path(path_type=Path))
@options.folder
@options.threads
def apply(trained: Path, folder: Path, threads: int | None) -> None:
    """Apply the networks in the folder TRAINED to DIR/events.root."""
    click.echo(nimrod_ml.apply_networks(trained, folder, threads))


@main.command()
@options.folder
def hepdata(folder: Path) -> None:
    """Write a validated HEPData submission from stored results."""
    click.echo(nimrod_ml.hepdata(folder))


@main.command()
@click.argument("location", metavar="FILE[:TREE]")
def init(location: str) -> None:
    """Print a commented config for this tree or table."""
    click.echo(nimrod_ml.suggest_config(location), nl=False)


@main.command()
@click.option("--events", required=True, type=click.IntRange(1), metavar="N")
@click.option("--out", required=True, type=options.FILE, metavar="FILE.root")
@click.option("--config", type=options.FILE, help="A TOML file of simulator settings.")
@click.option("--seed", type=int, help="Short for --set seed=...")
@options.overrides
@options.threads
def simulate(events: int, out: Path, config: Path | None, seed: int | None, **how: Any) -> Any:
    """Write simulated events, and print the config that analyses them."""
    from nimrod_ml.api.simulating import config_for
    from nimrod_ml.config.loading import read_toml

    table = (read_toml(config) if config else {}) | ({} if seed is None else {"seed": seed})
    settings = nimrod_ml.simulate(out, events, table, **how)
    return lambda: click.echo(config_for({str(out): settings}), nl=False)


@main.command()
def macros() -> None:
    """Print the folder of the installed ROOT macros."""
    macro = next(path for path in files("nimrod-ml") or () if path.suffix == ".C")
    click.echo(Path(macro.locate()).resolve().parent)

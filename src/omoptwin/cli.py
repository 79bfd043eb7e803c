"""The `omoptwin` command. Each command imports what it needs, so that `--help` is instant."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from omoptwin.errors import InputError, suggest

app = typer.Typer(
    help="Simulated patients and predictions from an OMOP CDM database.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Study = Annotated[str, typer.Argument(help="A study's name, or its folder.")]
Output = Annotated[Path, typer.Option(help="The file to write: .parquet or .csv.")]


@app.command()
def init(folder: Path) -> None:
    """Start a project: write a commented config.yaml into FOLDER."""
    settings = folder / "config.yaml"
    if settings.exists():
        raise InputError(f"{settings} exists already. Edit it, or choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    settings.write_bytes((Path(__file__).parent / "config" / "template.yaml").read_bytes())
    print(f"Wrote {settings}. Edit it, then run `omoptwin check` in that folder.")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Run the project in this folder. Further arguments go to Snakemake."""
    from omoptwin.launch import snakemake_command

    # In place of this process, so that a signal reaches Snakemake itself.
    os.execv(sys.executable, snakemake_command(context.args))


@app.command()
def check() -> None:
    """Read the source and prepare each study, without training, and name every problem."""
    from omoptwin.check import check_project

    raise typer.Exit(check_project())


def _folder(study: str) -> Path:
    studies = Path("results/studies")
    for folder in (studies / study, Path(study)):
        if (folder / "model").is_dir():
            return folder
    trained = sorted(model.parent.name for model in studies.glob("*/model"))
    hint = suggest(study, trained) if trained else "Train it with `omoptwin run`."
    raise InputError(f"There is no trained study '{study}' in {studies}. {hint}")


def _distinct(input: Path | None, output: Path) -> None:
    if input and input.resolve() == output.resolve():
        raise InputError(f"--output would overwrite the input, {input}. Choose another name.")


@app.command()
def simulate(
    study: Study,
    output: Output,
    input: Annotated[Path | None, typer.Option(help="Patients to make twins of.")] = None,
    drugs: Annotated[
        str | None, typer.Option(help="Names or concept ids, with commas between; or none.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(help="A further condition of a lab study, as NAME=VALUE.")
    ] = None,
    n: Annotated[int | None, typer.Option(help="How many series, rows or new patients.")] = None,
    replicates: Annotated[
        int | None, typer.Option(help="How many twins of each input patient or cohort.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same rows.")] = 1,
) -> None:
    """Draw from a trained study."""
    from omoptwin.sources.table import read_table, write_table
    from omoptwin.studies.twin import Request, load

    _distinct(input, output)
    twin = load(_folder(study))
    request = Request(
        input=read_table(input, text=twin.text_columns()) if input else None,
        n=n,
        replicates=replicates,
        drugs=drugs,
        given=dict(pair.partition("=")[::2] for pair in given) if given else None,
    )
    write_table(twin.stream(request, seed), output)


@app.command()
def predict(
    study: Study,
    input: Annotated[Path, typer.Option(help="The patients to score.")],
    output: Output,
) -> None:
    """Score new patients with a trained study."""
    from omoptwin.sources.table import read_table, write_table
    from omoptwin.studies.twin import load

    _distinct(input, output)
    twin = load(_folder(study))
    write_table(twin.predict(read_table(input, text=twin.text_columns())), output)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        # A last search of torch's objects for garbage would take longer than a small prediction.
        gc.freeze()

"""Define `icdserve fetch`, which downloads public corpora."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def fetch(
    name: Annotated[
        Literal["codiesp", "chip-cdn", "icd10cm", "mesh"], Argument(case_sensitive=False)
    ],
    to: Annotated[Path, Option(help="The directory to give as --data afterwards.")] = Path("data"),
    origin: Annotated[
        str,
        Option(
            "--from",
            metavar="URL|DIRECTORY",
            help="Take the publishers' files from a mirror, or from a directory of downloads.",
        ),
    ] = "",
    files: Annotated[
        int, Option(min=1, help="For mesh: PubMed files, of 30,000 citations each.")
    ] = 1,
) -> None:
    """Download a public data set from its publisher. Its own terms apply."""
    from rich.console import Console

    from icdserve_training.corpora.download import download_corpus

    with Console(stderr=True).status(f"Fetching {name}"):
        directories = download_corpus(name, to, origin, files)
    print(*directories, sep="\n")

"""`icdserve update`: install the current ICD-10-CM release for the default model."""

from datetime import date
from typing import Annotated

from typer import Option


def update(
    origin: Annotated[
        str,
        Option(
            "--from",
            metavar="URL|PATH",
            help="Take the tables from a mirror, a directory or a zip archive, not from the CDC.",
        ),
    ] = "",
) -> None:
    """Fetch the official ICD-10-CM tables, and compile the default model from them."""
    from icdserve.building.builtin import get_builtin_model_directory
    from icdserve.releases.update import update_releases

    for codes, table_kinds, is_verified in update_releases(origin, date.today()):
        code_count = sum(entry.billable for entry in codes.entries)
        checksum_status = "verified" if is_verified else "unknown"
        print(
            f"{codes.release}, valid from {codes.valid_from}: {code_count:,} billable codes; "
            f"tables: {', '.join(table_kinds)}; checksum {checksum_status}.",
            flush=True,
        )
    directory = get_builtin_model_directory()
    print(f"The default model is {directory}. Restart running gateways to serve it.")

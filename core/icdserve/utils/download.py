"""Publishers' files, fetched when a user asks for them."""

import logging
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from icdserve.errors import InputError, UnavailableError

ICD10CM_INDEX = (
    "https://ftp.cdc.gov/pub/Health_Statistics/NCHS/Publications/ICD10CM/2025/"
    "icd10cm-table-index-2025.zip"
)
CHINESE_TABLE = (
    "https://raw.githubusercontent.com/OpenDRG/DRG_Datas/"
    "164c3f6cf898c2a5a2950513a5a7f658fe23f932/ICD/dataset/ICD10国临版v2.0.dat"
)
CHINESE_TABLE_CHECKSUM = "sha256:80f62bfbe13424b34024894e9d158760f8478984887f5c932f96f2b5a8f180e4"


def resolve_mirror_url(origin: str, url: str) -> str:
    """Return `url`, or the path of its file under `origin`, a mirror or a directory."""
    return f"{origin.rstrip('/')}/{url.rpartition('/')[2]}" if origin else url


def download_file(url: str, checksum: str | None, directory: Path) -> Path:
    """Download `url` into `directory`, unless a file with `checksum` is already there."""
    import pooch
    from requests import RequestException

    pooch.get_logger().setLevel(logging.WARNING)
    name = url.rpartition("/")[2] or "index.html"
    if checksum is None:  # A cached copy cannot be verified.
        (directory / name).unlink(missing_ok=True)
    remote = urlsplit(url).scheme in ("http", "https")
    if not remote and not Path(url).is_file():
        raise InputError(f"There is no file {url}.")
    try:
        downloader = pooch.HTTPDownloader(timeout=60) if remote else _copy
        return Path(pooch.retrieve(url, checksum, name, directory, downloader=downloader))
    except RequestException as error:
        status = getattr(error.response, "status_code", type(error).__name__)
        raise UnavailableError(
            f"{url} could not be downloaded ({status}). Try again, or download it by other means "
            "and name its directory with --from."
        ) from None
    except ValueError:
        raise InputError(
            f"{url} does not have the checksum {checksum}, so it was not kept. "
            "It was damaged on the way, or is another release."
        ) from None


def _copy(source: str, target: str, _: object) -> None:
    shutil.copyfile(source, target)

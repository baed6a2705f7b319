"""Check a note's service date against the dates on which a model's code set is valid."""

from icdserve.code_set import ICD10CM
from icdserve.model.manifest import Manifest
from icdserve.note import Options
from icdserve.result import Flag


def check_service_date(manifest: Manifest, options: Options) -> list[Flag]:
    """Return a flag if the date in `options`, or today, is not known to be within `manifest`."""
    first_day, last_day = manifest.valid_from, manifest.valid_to
    if first_day is None or last_day is None:
        reason = "The service date was not checked: the code table gives no dates of validity."
        return [Flag("service_date_unchecked", reason)] if options.service_date else []
    if first_day <= options.resolve_service_date() <= last_day:
        return []
    subject = "The service date" if options.service_date else "Today's date"
    remedy = "Build a model from that date's release"
    if manifest.system == ICD10CM:
        remedy += ", or give it to the default model with `icdserve update`"
    reason = (
        f"{subject} is outside this model's code set, {manifest.release}, which is valid from "
        f"{first_day} to {last_day}, so a code may be invalid. {remedy}."
    )
    return [Flag("service_date", reason)]

import pytest

from icdserve import IcdserveError
from icdserve_loadtest.benchmarks.backfill import report_backfill


def test_the_report_has_a_row_for_each_size(english_model):
    row = report_backfill(["Gout.", "Asthma."], english_model, [40]).splitlines()[2]
    notes, *figures = (float(cell.replace(",", "")) for cell in row.strip("|").split("|"))
    assert notes == 40
    assert all(figure > 0 for figure in figures)


def test_notes_that_fail_are_not_timed(english_model):
    with pytest.raises(IcdserveError, match="empty"):
        report_backfill([" "], english_model, [1])

import lzma

import pytest


@pytest.fixture(scope="package")
def official_directory(shared_data):
    """FY2027's tabular list and order file, beside an index and tables of earlier years."""
    return shared_data / "icd10cm"


@pytest.fixture(scope="package")
def billable_in_2027(official_directory):
    """FY2027's billable codes by its order file, which the product does not read here."""
    with lzma.open(official_directory / "icd10cm_order_2027.txt.xz", "rt") as file:
        keys = [line[6:13].strip() for line in file if line[14] == "1"]
    return {f"{key[:3]}.{key[3:]}".rstrip(".") for key in keys}

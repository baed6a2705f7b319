import pytest
from tests.accuracy.score import load_coder, load_english_coder


@pytest.fixture
def english():
    return load_english_coder()


@pytest.fixture
def chinese(shared_data):
    return load_coder("zh", shared_data)

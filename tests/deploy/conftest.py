import pytest
from tests.deploy.pods import Image
from tests.support.models import write_model


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """`en` in three versions, `zh`, and `plain`, which has no backbone."""
    directory = tmp_path_factory.mktemp("models")
    for seed in range(3):
        write_model(directory / "en", seed=seed)
    write_model(directory / "zh", "zh")
    write_model(directory / "plain", backbone=False)
    return directory

import os
from pathlib import Path

import pytest
from hypothesis import settings
from tests.support.models import write_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Return the directory of the public data sets, which are not part of the project."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return directory


@pytest.fixture(scope="session")
def english_model(tmp_path_factory):
    return _write_small_model(tmp_path_factory, "en")


@pytest.fixture(scope="session")
def chinese_model(tmp_path_factory):
    return _write_small_model(tmp_path_factory, "zh")


def _write_small_model(tmp_path_factory, language):
    directory = tmp_path_factory.mktemp("repository") / f"small_{language}"
    write_model(directory, language)
    return directory


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    """Return a file of labelled notes, with `codes.tsv` beside it."""
    from tests.support.synthetic_hospital import write_hospital

    return write_hospital(tmp_path_factory.mktemp("hospital"))


@pytest.fixture(scope="session")
def hospital_run(hospital, tmp_path_factory):
    from tests.support.synthetic_hospital import load_quick_recipe

    from icdserve_training.train import train

    run = tmp_path_factory.mktemp("runs") / "hospital"
    train(load_quick_recipe("notes", hospital), hospital, run)
    return run


@pytest.fixture(scope="session")
def adapted_run(tmp_path_factory):
    """Return a run of the default recipe on 80 templated notes, with the default model."""
    from tests.support.synthetic_hospital import write_hospital

    from icdserve_training.recipe import load_recipe
    from icdserve_training.train import train

    directory = tmp_path_factory.mktemp("adapted")
    train(load_recipe("notes"), write_hospital(directory, 80, long_notes=False), directory / "run")
    return directory / "run"


def pytest_sessionfinish(session):
    """Fail the session if a test was skipped in CI, which has everything that the tests need."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("CI"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

import json
import shutil

import pytest
from tests.support.models import write_model

from icdserve import Coder
from icdserve.errors import ModelError
from icdserve.model import repository
from icdserve.model.files import MANIFEST
from icdserve.model.model import Model


@pytest.fixture
def model(tmp_path, english_model):
    return shutil.copytree(english_model, tmp_path / "model")


def test_versions_are_added_and_the_newest_is_loaded(model):
    assert write_model(model, seed=1) == 2
    assert [Model.load(model, version).ref.version for version in (None, 1)] == ["2", "1"]
    assert Model.load(model / "1").ref.name == "model"


def test_damage_to_any_file_is_refused(model):
    for path in sorted((model / "1").iterdir()):
        original = path.read_bytes()
        for damage in (lambda: path.write_bytes(original[:-2]), path.unlink):  # noqa: B023
            damage()
            with pytest.raises(ModelError, match="damaged"):
                Coder.load(model)
        path.write_bytes(original)
    assert Coder.load(model).code("Gout").codes


def test_a_missing_model_and_a_later_format_name_the_remedy(model, tmp_path):
    with pytest.raises(ModelError, match="no model in"):
        Model.load(tmp_path / "nothing")
    manifest = model / "1" / MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(ModelError, match="Upgrade"):
        Model.load(model)


def test_a_failed_write_leaves_nothing(tmp_path):
    def fail(version):
        (version / "half").touch()
        raise ModelError("no")

    with pytest.raises(ModelError):
        repository.publish_version(tmp_path / "new", fail)
    assert not list(tmp_path.iterdir())


def test_a_directory_of_other_files_is_not_written_into(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(ModelError, match="other files"):
        write_model(tmp_path)

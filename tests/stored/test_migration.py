"""A directory of format 1 takes a version of format 2, and Triton serves both."""

import pytest
from tests.support.servers import Gateway

from icdserve import Coder
from icdserve.building.builder import build_model
from icdserve.code_set import ICD10, ICD10CM
from icdserve.model.model import Model
from icdserve.tables import read_codes


@pytest.mark.parametrize(
    ("name", "language", "table", "system", "text", "expected"),
    [
        ("trees", "en", "codes.tsv", ICD10CM, "Pneumonia.", "J18.9"),
        ("built_zh", "zh", "codes-zh.tsv", ICD10, "肾结石", "N20.000"),
    ],
)
def test_triton_serves_the_old_and_the_new_version(
    format_1, tmp_path, name, language, table, system, text, expected
):
    (tmp_path / "repository").mkdir()
    directory = (format_1 / "models" / name).rename(tmp_path / "repository" / name)
    before = Coder.load(directory).code(text)
    codes = read_codes(format_1 / "inputs" / table)
    codes.system = system
    assert build_model(codes, language, (), directory) == 2
    assert Coder(Model.load(directory, 1)).code(text) == before
    assert all((directory / version / "model.onnx").exists() for version in "12")
    for version in "12":
        flags = "--model", directory / version, "--triton", "local"
        with Gateway(*flags) as gateway, gateway.client() as client:
            result = client.code(text)
        assert result.model.version == version
        assert [code.code for code in result.codes] == [expected]


def test_triton_serves_an_unchanged_directory_of_format_1(format_1):
    flags = "--model", format_1 / "models" / "trees", "--triton", "local"
    with Gateway(*flags) as gateway, gateway.client() as client:
        assert [code.code for code in client.code("Toe flare.").codes] == ["M10.9"]


def test_migration_keeps_the_users_triton_settings(format_1):
    directory = format_1 / "models" / "trees"
    config = directory / "config.pbtxt"
    config.write_text(
        config.read_text().replace("tokens:8x1024", "tokens:4x512")
        + "instance_group { count: 3 }\n"
    )
    build_model(read_codes(format_1 / "inputs" / "codes.tsv"), "en", (), directory)
    assert "count: 3" in config.read_text()
    assert "tokens:4x512,features:4x6x512" in config.read_text()

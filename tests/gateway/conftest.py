import shutil

import pytest
from tests.support.servers import FAULT_INJECTING_PROGRAM, GatedTriton, Gateway

from icdserve import Coder


@pytest.fixture(scope="package")
def repository(tmp_path_factory, english_model, chinese_model):
    directory = tmp_path_factory.mktemp("served")
    for model in (english_model, chinese_model):
        shutil.copytree(model, directory / model.name)
    return directory


@pytest.fixture(scope="package")
def triton(repository, tmp_path_factory):
    with GatedTriton(repository, tmp_path_factory.mktemp("backends")) as server:
        yield server


@pytest.fixture(scope="package")
def on_triton(repository, triton):
    with Gateway(
        "--model", repository, "--triton", triton.address, program=FAULT_INJECTING_PROGRAM
    ) as gateway:
        yield gateway


@pytest.fixture(scope="package")
def in_process(repository):
    with Gateway("--model", repository, program=FAULT_INJECTING_PROGRAM) as gateway:
        yield gateway


@pytest.fixture(params=["in_process", "on_triton"])
def gateway(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(gateway):
    with gateway.client() as client:
        yield client


@pytest.fixture(scope="package")
def coder(english_model):
    return Coder.load(english_model)

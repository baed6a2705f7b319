"""Test the validation and the documentation of the settings."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from icdserve.errors import InputError
from icdserve_gateway.service.auth import ApiKeys
from icdserve_gateway.settings import Settings


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"host": "0.0.0.0"}, "--allow-unauthenticated"),
        ({"host": "::"}, "--allow-unauthenticated"),
        ({"host": "0.0.0.0", "api_keys": ""}, "--allow-unauthenticated"),
        ({"host": "0.0.0.0", "tls_cert": "c", "tls_key": "k"}, "--allow-unauthenticated"),
        ({"host": "0.0.0.0", "api_keys": " , "}, "there are none"),
        ({"api_keys": "ehr:short"}, "at least 16"),
        ({"tls_client_ca": "ca"}, "--tls-cert"),
        ({"triton": "triton"}, "HOST:PORT"),
        ({"host": "gateway"}, "IP address"),
    ],
)
def test_unsafe_settings_are_rejected(settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ApiKeys(Settings(**settings))


@pytest.mark.parametrize(
    "opt_in", [{"allow_unauthenticated": True}, {"api_keys": "0123456789abcdef"}]
)
def test_a_non_loopback_host_requires_an_explicit_setting(opt_in):
    assert not Settings(host="0.0.0.0", **opt_in).address.is_loopback


def test_every_setting_is_documented():
    manual = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    table = manual.partition("## Settings")[2].partition("## Workers")[0]
    flags = {f"--{setting.name.replace('_', '-')}" for setting in fields(Settings)}
    assert set(re.findall(r"--[a-z][a-z-]+", table)) == flags | {"--no-audit"}

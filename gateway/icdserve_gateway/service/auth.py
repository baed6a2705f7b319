"""Authenticate requests by API key."""

import hashlib
import hmac
import re
from collections.abc import Mapping

from icdserve.errors import InputError
from icdserve.wire_errors import AccessError
from icdserve_gateway.settings import Settings

MIN_KEY_LENGTH = 16
_ENTRY = re.compile(rf"(?:([\w.@-]+)\s*:\s*)?([!-9;-~]{{{MIN_KEY_LENGTH},}})")


class ApiKeys:
    """The keys of `--api-keys` and `--api-keys-file`. An invalid entry raises InputError."""

    def __init__(self, settings: Settings) -> None:
        entries = (settings.api_keys or "").split(",")
        if settings.api_keys_file:
            entries += settings.api_keys_file.read_text("utf-8-sig", "replace").splitlines()
        entries = [text for entry in entries if (text := entry.strip()) and text[0] != "#"]
        if not entries and (settings.api_keys or settings.api_keys_file):
            raise InputError("API keys are configured, but there are none. Add a NAME:KEY line.")
        self._names_by_digest: list[tuple[bytes, str]] = []
        for number, entry in enumerate(entries, 1):
            if not (match := _ENTRY.fullmatch(entry)):
                raise InputError(
                    f"API key {number} is not valid. Write NAME:KEY, with a key of at least "
                    f"{MIN_KEY_LENGTH} ASCII characters and no space or colon, such as "
                    "`openssl rand -hex 24` prints."
                )
            self._names_by_digest.append((_hash_key(match[2]), match[1] or f"key-{number}"))

    def authenticate(self, headers: Mapping[str, str]) -> str | None:
        """Return the name of the key in `headers`, or None if keys are off. Raises AccessError."""
        if not self._names_by_digest:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = token if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        digest = _hash_key(key.strip())
        # All digests have one length and all are compared, so timing reveals nothing.
        names = [
            name
            for expected, name in self._names_by_digest
            if hmac.compare_digest(expected, digest)
        ]
        if not names:
            raise AccessError("The API key is missing or wrong. Send 'authorization: Bearer KEY'.")
        return names[0]


def _hash_key(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()

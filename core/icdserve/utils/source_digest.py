"""Digests of source code, as keys for caches of what that code computes."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

_FROM_IMPORT = re.compile(rb"^ *from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def compute_source_digest(module_name: str, excluded: tuple[str, ...] = ()) -> str:
    """Return the SHA-256 of a module and of all that it imports from its own top-level package.

    The package must be imported already. Only `from x import y` statements are followed,
    and none to a module whose name starts with one of `excluded`.
    """
    package_name = module_name.partition(".")[0]
    root = Path(str(sys.modules[package_name].__file__)).parents[1]
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name in sources or name.startswith(excluded):
            continue
        if name.startswith(f"{package_name}."):
            sources[name], imported_names = _read_module(root, name)
            pending += imported_names
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _read_module(root: Path, name: str) -> tuple[bytes, list[str]]:
    """Return the source of module `name`, empty if there is none, and the names that it imports."""
    stem = root.joinpath(*name.split("."))
    paths = (stem.with_suffix(".py"), stem / "__init__.py")
    source = b"".join(path.read_bytes() for path in paths if path.is_file())
    imported_names = [
        (module + suffix).decode()
        for module, members in _FROM_IMPORT.findall(source)
        for suffix in (b"", *(b"." + member for member in re.findall(rb"\b[a-z]\w*", members)))
    ]
    return source, imported_names

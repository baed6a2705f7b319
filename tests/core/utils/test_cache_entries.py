import os
import shutil
import subprocess
import sys
import time

from icdserve.utils.cache_entries import GRACE_PERIOD_SECONDS, acquire_entry, remove_unused_entries

HOLDER = """
import sys
from pathlib import Path
from icdserve.utils.cache_entries import acquire_entry
acquire_entry(Path(sys.argv[1]))
print("acquired", flush=True)
sys.stdin.read()
"""


def expire_entry(entry):
    entry.mkdir(exist_ok=True)
    (entry / "model").touch()
    entry.with_suffix(".lock").touch()
    last_used = time.time() - GRACE_PERIOD_SECONDS - 1
    os.utime(entry, (last_used, last_used))


def test_only_expired_entries_are_removed(tmp_path):
    (tmp_path / "recent").mkdir()
    expire_entry(tmp_path / "old")
    expire_entry(tmp_path / "interrupted.removed")
    remove_unused_entries(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["recent"]


def test_an_entry_is_kept_until_the_process_that_uses_it_exits(tmp_path):
    entry = tmp_path / "entry"
    command = [sys.executable, "-c", HOLDER, entry]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"acquired\n"
        expire_entry(entry)
        remove_unused_entries(tmp_path)
        assert (entry / "model").exists()
    remove_unused_entries(tmp_path)
    assert not entry.exists()


def test_use_restarts_the_grace_period(tmp_path):
    entry = tmp_path / "entry"
    expire_entry(entry)
    subprocess.run([sys.executable, "-c", HOLDER, entry], input=b"", check=True)
    remove_unused_entries(tmp_path)
    assert (entry / "model").exists()


def test_a_deleted_entry_is_created_and_locked_again(tmp_path):
    entry = tmp_path / "entry"
    acquire_entry(entry)
    shutil.rmtree(entry)
    acquire_entry(entry)
    expire_entry(entry)
    remove_unused_entries(tmp_path)
    assert entry.is_dir()

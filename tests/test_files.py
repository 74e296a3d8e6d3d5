import errno
import os
import stat

import filelock
import pytest

from streamrules import IDRA, DataWarning, InputError, files, load


def test_the_next_save_clears_abandoned_drafts_and_nothing_else(tmp_path):
    for name in (".0123abcd.m[1].model", ".0123abcd.other.model", ".notes.m[1].model"):
        (tmp_path / name).touch()
    IDRA().save(tmp_path / "m[1].model")
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"m[1].model", ".0123abcd.other.model", ".notes.m[1].model"}


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
def test_the_file_is_synced_and_then_its_folder(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(stat.S_ISDIR(os.fstat(fd).st_mode)))
    IDRA().save(tmp_path / "m")
    assert synced == [False, True]


def test_a_second_writer_is_refused(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LOCK_SECONDS", 0)
    with files.sole_writer(tmp_path / "m"):
        assert "in use" in cli.refuses("run", "sea", "--learner=idra", "--save=m")
        with pytest.raises(InputError, match="in use"):
            IDRA().save("m")
    assert not (tmp_path / "m").exists()


def test_a_file_system_without_locks_gets_a_warning_and_the_file(tmp_path, monkeypatch):
    def no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock, "FileLock", no_locks)
    with pytest.warns(DataWarning, match="cannot lock"):
        IDRA(bins=4).save(tmp_path / "m")
    assert load(tmp_path / "m").bins == 4

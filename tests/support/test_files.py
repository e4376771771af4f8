import pytest

from bitneuron.support import cache
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import read_bytes, replacing, write_atomic


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_a_link_and_the_files_mode(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    write_atomic(link, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_file_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "big").write_bytes(bytes(2**20 + 1))
    with pytest.raises(BitneuronError, match="limit of 1 MB"):
        read_bytes(path, limit=2**20)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("BITNEURON_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-1], lambda d: d[:-1] + b"?"])
def test_a_damaged_entry_is_made_again(store, damage):
    assert cache.cached("test", ["key"], lambda: b"first") == b"first"
    assert cache.cached("test", ["key"], lambda: b"unused") == b"first"
    (entry,) = store.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("test", ["key"], lambda: b"second") == b"second"


def test_a_store_that_cannot_be_written_only_costs_time(store):
    store.touch()
    assert cache.cached("test", ["key"], lambda: b"made") == b"made"


def test_the_store_stays_within_its_size(store, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    for key in "abcde":
        cache.cached("test", [key], lambda: bytes(1000))
    assert len(list(store.iterdir())) == 2

import os

import pytest

from bitneuron.support import cache


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("BITNEURON_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


def test_an_entry_is_found_only_by_the_same_parts():
    assert cache.cached("kind", ["ab", b"c"], lambda: b"first") == b"first"
    assert cache.cached("kind", ["ab", b"c"], lambda: b"second") == b"first"
    assert cache.cached("kind", ["a", b"bc"], lambda: b"third") == b"third"


def test_a_damaged_entry_is_made_again(store):
    cache.cached("kind", ["key"], lambda: b"first")
    (file,) = store.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert cache.cached("kind", ["key"], lambda: b"second") == b"second"


def test_a_full_store_loses_its_oldest_entry(store, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 200)
    old, new = cache.Entry("kind", ["old"]), cache.Entry("kind", ["new"])
    old.write(bytes(100))
    os.utime(next(store.iterdir()), (0, 0))
    new.write(bytes(100))
    assert (old.read(), new.read()) == (None, bytes(100))


def test_the_digest_of_a_folder_follows_its_code_and_not_its_place(tmp_path):
    for name, text in {"a": "x = 1", "b": "x = 1", "c": "x = 2"}.items():
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner" / "code.py").write_text(text)
    a, b, c = (cache.source_digest(tmp_path / name) for name in "abc")
    assert a == b != c

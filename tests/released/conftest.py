import tarfile

import pytest

from tests.released import scenes


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Unpacks a fixture into the working folder, and returns what the release made of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(scenes.HERE)

    def unpack(name):
        with tarfile.open(scenes.DATA / f"{name}.tar.xz") as archive:
            archive.extractall(filter="data")
        return scenes.read_json("expected.json")

    return unpack

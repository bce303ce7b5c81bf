import pytest

from batchviz.formats import limits, read


@pytest.fixture
def read_bytes(tmp_path):
    """Reads bytes or text from a file whose name says nothing of its format."""
    count = iter(range(10**6))

    def read_them(data):
        path = tmp_path / f"input{next(count)}"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read(path)

    return read_them


@pytest.fixture
def no_room(monkeypatch):
    """Every array over 4 KiB stays on disk."""
    monkeypatch.setattr(limits, "_RESIDENT_BYTES", 0)

import pytest


@pytest.fixture
def write(tmp_path):
    def write(content, name="matrix.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write

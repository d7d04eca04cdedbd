import pytest

import podfit as pf


@pytest.fixture
def write(tmp_path):
    def write(content, name="input.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def refusal(write):
    """The error that loading this text gives. It must name the file."""

    def refusal(content, name="input.yaml"):
        path = write(content, name)
        with pytest.raises(pf.InputError) as caught:
            pf.load(path)
        assert str(caught.value).startswith(f"{path}: ")
        return caught.value

    return refusal

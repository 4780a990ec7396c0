import pytest

from harmonium import read_data


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(ValueError, match=r"^Cannot read .*data\.csv: [^\n]*\Z") as raised:
            read(content, **options)
        return str(raised.value)

    return refusal

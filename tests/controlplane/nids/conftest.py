import pytest

from tests.support import sieges


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("nids") / "model.json"
    path.write_bytes(sieges.model().encoded())
    return str(path)

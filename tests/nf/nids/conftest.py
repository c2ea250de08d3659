import pytest

from tests.support import floods


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("nids") / "model.json"
    path.write_bytes(floods.model().encoded())
    return str(path)

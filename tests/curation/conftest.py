import pytest

from tests.curation.plant import Plant


@pytest.fixture
def plant(tmp_path):
    return Plant(tmp_path / "plant").predict()

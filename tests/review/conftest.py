import pymongo
import pytest

from aoi.pipeline.review import database
from tests.helpers import needs
from tests.review.driving import launch


@pytest.fixture
def start():
    """Launches `aoi review` in a project. Whatever is left running is killed afterwards."""
    launched = []

    def start_one(project, *options, **variables):
        launched.append((project, launch(project, *options, **variables)))
        return launched[-1][1]

    yield start_one
    for project, process in launched:
        process.kill()
        if server := database._running((project.root / ".aoi/datasets/line/review").resolve()):
            server[0].kill()


@pytest.fixture(scope="module")
def mongodb(tmp_path_factory):
    """The URI of a server that belongs to no project."""
    needs(database.find_mongod(), "MongoDB")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(database.URI_VARIABLE, raising=False)
        with database.database(tmp_path_factory.mktemp("mongodb"), manage=True) as uri:
            yield uri


@pytest.fixture(scope="module")
def samples(mongodb):
    with pymongo.MongoClient(mongodb) as client:
        yield client.edits.samples

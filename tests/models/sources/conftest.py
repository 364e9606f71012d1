import pytest

from tests.support import databases
from tests.support.exports import week
from understudy_models.sources.fetch import fetched
from understudy_models.tables.inputs import Inputs


@pytest.fixture(scope="package")
def postgresql():
    with databases.postgresql() as server:
        yield server


@pytest.fixture(scope="package")
def mariadb():
    with databases.mariadb() as server:
        yield server


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch, databases.seaweedfs(patch) as client:
        yield client


@pytest.fixture
def ranking():
    def ranking(*addresses, query=None, **options):
        with fetched(Inputs(addresses=addresses, query=query, **options)) as local:
            options |= {"catalog": local.catalog, "origins": local.origins}
            return week(*local.orders, **options)[0]

    return ranking

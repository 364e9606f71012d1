from itertools import count

import pytest

from tests.support.exports import HEADER, IN_WEEK, bought, write
from tests.support.jobs import Commands


@pytest.fixture
def commands(redis_server):
    return Commands(redis_server)


@pytest.fixture
def file(tmp_path):
    """Writes rows, or words with commas in them, to a new file."""
    numbers = count()

    def file(*rows):
        cells = [row.split(",") if isinstance(row, str) else row for row in rows]
        return write(tmp_path / f"file-{next(numbers)}.csv", cells)

    return file


@pytest.fixture
def orders(file):
    return lambda buyers, when=IN_WEEK: file(HEADER, *bought(buyers, when))

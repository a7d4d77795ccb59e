import itertools

import pytest

from importing.sources import Source


@pytest.fixture
def new_source(stack, tmp_path):
    numbers = itertools.count(1)
    return lambda: Source(stack, tmp_path / f"source-{next(numbers)}")


@pytest.fixture
def source(new_source):
    return new_source().start()

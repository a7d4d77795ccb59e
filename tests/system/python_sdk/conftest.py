import asyncio
import inspect

import pytest

import lapse
from harness.waiting import PATIENCE_S, wait_until


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test that is a coroutine."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    names = inspect.signature(test).parameters
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture
def connect(stack):
    """Makes blocking clients that are patient with a loaded machine."""

    def connect(url, **options):
        return stack.enter_context(lapse.Client(url, **{"timeout": PATIENCE_S} | options))

    return connect


@pytest.fixture
def cache(connect, primary):
    return connect(primary.url)


@pytest.fixture
def async_cache(primary):
    """It is closed by the end of the test's loop."""
    return lapse.AsyncClient(primary.url, timeout=PATIENCE_S)


@pytest.fixture
def await_reads_on():
    """Waits until a client has found a replica, and sends reads to it."""

    def wait(client, replica):
        def misses():
            return replica.info()["keyspace_misses"]

        before = misses()
        wait_until(lambda: client.get("no such key") or misses() > before, "it read the replica")

    return wait

import pytest

from harness.browser import Dashboard, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_dashboard(browser):
    """Fails the test if a page threw an exception or asked anyone but its node."""
    opened = []

    def open_dashboard(node, **options):
        opened.append(Dashboard(browser, node.http_port, **options))
        return opened[-1]

    yield open_dashboard
    for dashboard in opened:
        dashboard.page.close()
        assert dashboard.errors == []
        assert all(url.startswith(dashboard.url) for url in dashboard.requests)

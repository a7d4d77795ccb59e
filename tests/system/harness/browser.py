"""A node's dashboard in Debian's Chromium."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Locator, sync_playwright

from harness.waiting import PATIENCE_S

MS_PER_UNIT = {"ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000}


@contextmanager
def chromium() -> Iterator[Browser]:
    """It can reach nothing but loopback."""
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path="/usr/bin/chromium", args=flags) as browser,
    ):
        yield browser


class Dashboard:
    """What a person sees there. `options` are those of Playwright's new_page."""

    def __init__(self, browser: Browser, http_port: int, **options: Any) -> None:
        self.url = f"http://127.0.0.1:{http_port}/"
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(PATIENCE_S * 1000)
        # Exceptions, and whatever the page's security policy has blocked.
        self.errors: list[str] = []
        self.requests: list[str] = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda message: self._note(message.type, message.text))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(self.url)

    def text(self, selector: str = "body") -> str:
        return _plain(self.page.locator(selector))

    def names(self) -> list[str]:
        return self.page.locator(".node .name b").all_inner_texts()

    def cell(self, address: str, selector: str = ".cells") -> str:
        """Empty while the node has no row."""
        return _plain(self.page.locator(f'[data-node="{address}"] {selector}'))

    def state(self, address: str) -> str:
        return self.cell(address, ".badge")

    def lag_ms(self, address: str) -> float | None:
        return parse_lag_ms(self.cell(address, ".lag"))

    def _note(self, kind: str, text: str) -> None:
        if kind == "error" and "net::ERR_" not in text:
            self.errors.append(text)


def parse_lag_ms(text: str) -> float | None:
    found = re.search(r"([\d.]+)\s(ms|s|min|h)$", text)
    return float(found[1]) * MS_PER_UNIT[found[2]] if found else None


def _plain(locator: Locator) -> str:
    return " ".join(" ".join(locator.all_inner_texts()).split())

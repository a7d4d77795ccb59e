"""For each line `HTTP_PORT ADDRESS` of input, prints the lag in ms that the dashboard there shows
for that node, as soon as it has next been drawn. It prints inf if there is none."""

import math
import sys

from harness.browser import Dashboard, chromium
from harness.waiting import wait_until

NEXT_DRAWING = """new Promise((resolve) => {
  const changes = { subtree: true, childList: true, attributes: true };
  new MutationObserver(() => resolve()).observe(document.getElementById("lag"), changes);
})"""


def main() -> None:
    with chromium() as browser:
        dashboards: dict[str, Dashboard] = {}

        def read(port: str, address: str) -> float:
            if port not in dashboards:
                dashboards[port] = Dashboard(browser, int(port))
                wait_until(lambda: dashboards[port].state(address) not in ("", "asking…"))
            dashboards[port].page.evaluate(NEXT_DRAWING)
            lag_ms = dashboards[port].lag_ms(address)
            return math.inf if lag_ms is None else lag_ms

        for line in sys.stdin:
            print(read(*line.split()), flush=True)


if __name__ == "__main__":
    main()

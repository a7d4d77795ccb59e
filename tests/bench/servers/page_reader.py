"""Reads a node's lag from a dashboard in Chromium. page.py runs it, in build/venv.

For each line `HTTP_PORT ADDRESS` of input it waits for the next drawing, and prints the lag in ms,
or inf if none is shown, and the Unix time of that drawing.
"""

import math
import sys

from harness.browser import Dashboard, chromium, parse_lag_ms

# The chart moves with each drawing, even if the figure stays the same.
NEXT_DRAWING = """(address) => new Promise((resolve) => {
  new MutationObserver((_, observer) => {
    observer.disconnect();
    const cell = document.querySelector(`[data-node="${address}"] .lag`);
    resolve([cell?.textContent ?? "", Date.now() / 1000]);
  }).observe(document.getElementById("lag"), { subtree: true, childList: true, attributes: true });
})"""


def main() -> None:
    with chromium() as browser:
        dashboard, open_port = None, None
        for port, address in map(str.split, sys.stdin):
            if dashboard is None or port != open_port:
                if dashboard is not None:
                    dashboard.page.close()
                dashboard, open_port = Dashboard(browser, int(port)), port
            text, drawn_at = dashboard.page.evaluate(NEXT_DRAWING, address)
            lag_ms = parse_lag_ms(text)
            print(math.inf if lag_ms is None else lag_ms, drawn_at, flush=True)


if __name__ == "__main__":
    main()

"""Runs a cluster under load, delays a replica, and saves a picture of the dashboard."""

import argparse
import math
import random
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness.browser import Dashboard, chromium
from harness.node import Node
from harness.waiting import wait_until

KEYS = 40_000
TURN_S = 0.05


def run_load(primary: Node, replicas: list[Node], delayed: Node, seconds: float) -> None:
    """Reads from the replicas, and writes what was missing. The delay begins halfway."""
    chance = random.Random(1)
    writer = primary.redis().pipeline(transaction=False)
    readers = [replica.redis().pipeline(transaction=False) for replica in replicas]
    started = time.monotonic()
    is_delayed = False
    while (elapsed_s := time.monotonic() - started) < seconds:
        if elapsed_s > seconds / 2 and not is_delayed:
            is_delayed = delayed.run("CONFIG", "SET", "replica-apply-delay-ms", 800)
        batch = 40 + 15 * math.sin(elapsed_s / 7)
        for number, reader in enumerate(readers, 1):
            keys = [f"item:{int(KEYS ** chance.random())}" for _ in range(int(2 * batch / number))]
            for key in keys:
                reader.get(key)
            for key, value in zip(keys, reader.execute(), strict=True):
                if value is None:
                    writer.set(key, bytes(2000), px=chance.randrange(1000, 12_000))
        writer.execute()
        time.sleep(TURN_S - (time.monotonic() - started) % TURN_S)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--seconds", type=float, default=120, help="how long the load runs")
    parser.add_argument("--all", action="store_true", help="save a dark and a narrow one beside it")
    arguments = parser.parse_args()
    views = [("", "light", 1200), ("-dark", "dark", 1200), ("-narrow", "light", 390)]
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        browser = stack.enter_context(chromium())
        nodes = [Node(stack, home / str(number)) for number in range(4)]
        primary, prompt, delayed, chained = nodes
        primary.start("--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru")
        prompt.follow(primary)
        delayed.follow(primary, "--replica-expired-reads", "serve")
        chained.follow(prompt)
        run_load(primary, nodes[1:], delayed, arguments.seconds)
        for suffix, scheme, width in views if arguments.all else views[:1]:
            size = {"width": width, "height": 600}
            dashboard = Dashboard(browser, primary.http_port, color_scheme=scheme, viewport=size)
            wait_until(partial(dashboard.lag_ms, chained.address))
            dashboard.page.evaluate("document.body.style.fontFamily = 'Inter'")
            path = arguments.picture.with_stem(arguments.picture.stem + suffix)
            dashboard.page.screenshot(path=path, full_page=True)
            dashboard.page.close()


if __name__ == "__main__":
    main()

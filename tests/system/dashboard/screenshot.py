"""Runs a cluster under load, delays a replica, and saves a picture of the dashboard."""

import argparse
import math
import random
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from harness.browser import Dashboard, chromium
from harness.node import Node
from harness.waiting import wait_until

KEYS = 40_000
TURN_S = 0.05
VIEWS: list[tuple[str, Literal["light", "dark"], int]] = [
    ("", "light", 1200),
    ("-dark", "dark", 1200),
    ("-narrow", "light", 390),
]


def run_load(primary: Node, replicas: list[Node], done: threading.Event) -> None:
    """Reads from the replicas, and writes what was missing."""
    chance = random.Random(1)
    writer = primary.redis().pipeline(transaction=False)
    readers = [replica.redis().pipeline(transaction=False) for replica in replicas]
    started = time.monotonic()
    while not done.is_set():
        elapsed_s = time.monotonic() - started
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
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        browser = stack.enter_context(chromium())
        nodes = [Node(stack, home / str(number)) for number in range(4)]
        primary, prompt, delayed, chained = nodes
        primary.start("--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru")
        prompt.follow(primary)
        delayed.follow(primary, "--replica-expired-reads", "serve")
        chained.follow(prompt)
        done = threading.Event()
        load = threading.Thread(target=run_load, args=(primary, nodes[1:], done))
        load.start()
        stack.callback(load.join)
        stack.callback(done.set)

        ends_at = time.monotonic() + arguments.seconds
        dashboard = Dashboard(browser, primary.http_port)
        page = dashboard.page
        page.evaluate("document.body.style.fontFamily = 'Inter'")
        time.sleep(max(0, ends_at - time.monotonic()) / 2)
        delayed.run("CONFIG", "SET", "replica-apply-delay-ms", 800)
        time.sleep(max(0, ends_at - time.monotonic()))
        for suffix, scheme, width in VIEWS if arguments.all else VIEWS[:1]:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 600})
            wait_until(lambda: dashboard.state(delayed.address) == "behind")
            path = arguments.picture.with_stem(arguments.picture.stem + suffix)
            page.screenshot(path=path, full_page=True)
            subprocess.run(["pngquant", "--force", "--nofs", "--output", path, path], check=True)


if __name__ == "__main__":
    main()

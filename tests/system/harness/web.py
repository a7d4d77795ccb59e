"""A node's HTTP port."""

import http.client
from contextlib import closing
from typing import NamedTuple

from harness.waiting import PATIENCE_S


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


def get(port: int, path: str, method: str = "GET", **headers: str) -> Response:
    with closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE_S)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())


def scrape(port: int) -> dict[str, float]:
    """By series, without the prefix: `keys`, or `commands_total{command="get"}`."""
    lines = get(port, "/metrics").text.splitlines()
    samples = [line.rpartition(" ") for line in lines if not line.startswith("#")]
    values = {series.removeprefix("lapse_"): float(value) for series, _, value in samples}
    if len(values) != len(samples):
        raise ValueError(f"a series is repeated: {lines}")
    return values

"""Reads a node's /metrics."""

import http.client
from contextlib import closing

from bench.servers.connection import TIMEOUT_S
from bench.servers.errors import expect
from bench.servers.server import Server


def scrape(server: Server) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, TIMEOUT_S)
    with closing(connection):
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        expect("the status of /metrics", response.status, 200)
        return response.read().decode()


def value(server: Server, series: str) -> float:
    return float(scrape(server).split(f"\n{series} ")[1].partition("\n")[0])

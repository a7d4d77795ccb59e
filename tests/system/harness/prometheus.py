"""A real Prometheus, and the queries that the Grafana dashboards put to it."""

import json
import subprocess
import urllib.parse
from collections.abc import Iterable
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

from harness import web
from harness.paths import ROOT
from harness.ports import reserve_ports
from harness.waiting import wait_until

ALERTS = ROOT / "deploy/prometheus/alerts.yml"
DASHBOARDS = sorted((ROOT / "deploy/grafana/dashboards").glob("*.json"))


def panel_queries() -> list[tuple[str, str]]:
    """Each query with its panel's title, and with the variables filled in as Grafana would."""
    queries = []
    for path in DASHBOARDS:
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$job", "lapse").replace("$instance", ".*")
                queries.append((panel["title"], query.replace("$__rate_interval", "20s")))
    return queries


class Prometheus:
    def __init__(self, port: int) -> None:
        self.port = port

    @classmethod
    def start(cls, stack: ExitStack, home: Path, http_ports: Iterable[int]) -> Self:
        """It scrapes several times a second, and has the project's alerts."""
        targets = [f"127.0.0.1:{port}" for port in http_ports]
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "lapse", "static_configs": [{"targets": targets}]}],
        }
        home.mkdir()
        (home / "prometheus.yml").write_text(json.dumps(config))
        port = reserve_ports(stack)
        command = ["setpriv", "--pdeathsig", "KILL", "prometheus", "--log.level=warn"]
        command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += [f"--web.listen-address=127.0.0.1:{port}"]
        process = stack.enter_context(subprocess.Popen(command, cwd=home))
        stack.callback(process.kill)
        return cls(port).await_ready()

    def await_ready(self) -> Self:
        def is_ready() -> bool:
            try:
                return web.get(self.port, "/-/ready").status == HTTPStatus.OK
            except OSError:
                return False

        wait_until(is_ready, "Prometheus was ready")
        return self

    def api(self, path: str, **parameters: str) -> Any:
        answer = web.get(self.port, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        if answer.status != HTTPStatus.OK:
            raise RuntimeError(f"Prometheus refused {path} {parameters}: {answer.text}")
        return json.loads(answer.text)["data"]

    def values(self, query: str) -> list[float]:
        return [float(row["value"][1]) for row in self.api("query", query=query)["result"]]

    def by_instance(self, query: str) -> dict[str, float]:
        rows = self.api("query", query=query)["result"]
        return {row["metric"]["instance"]: float(row["value"][1]) for row in rows}

    def rules(self) -> list[Any]:
        return [rule for group in self.api("rules")["groups"] for rule in group["rules"]]

    def alerts(self) -> set[tuple[str, str]]:
        """The name and any instance of each that is pending or firing."""
        labels = [alert["labels"] for alert in self.api("alerts")["alerts"]]
        return {(each["alertname"], each.get("instance", "")) for each in labels}

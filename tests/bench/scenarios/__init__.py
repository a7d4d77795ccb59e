"""Each folder is a suite, and each module in it a scenario: a docstring and `run(plan)`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from bench.results.figures import Figure
from bench.servers.plan import Plan


@dataclass(frozen=True)
class Scenario:
    name: str
    suite: str
    summary: str
    run: Callable[[Plan], list[Figure]]


def discover() -> list[Scenario]:
    scenarios = []
    for _, path, is_suite in pkgutil.walk_packages(__path__, f"{__name__}."):
        if not is_suite:
            *_, suite, name = path.split(".")
            module = importlib.import_module(path)
            summary = str(module.__doc__).splitlines()[0]
            scenarios.append(Scenario(name.replace("_", "-"), suite, summary, module.run))
    return sorted(scenarios, key=lambda scenario: (scenario.suite, scenario.name))

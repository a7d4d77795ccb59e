"""Each public module here is a scenario: a docstring, a SUITE and `run(plan) -> list[Figure]`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from bench.figures import Figure
from bench.plan import Plan


@dataclass(frozen=True)
class Scenario:
    name: str
    suite: str
    summary: str
    run: Callable[[Plan], list[Figure]]


def discover() -> list[Scenario]:
    scenarios = []
    for _, name, _ in pkgutil.iter_modules(__path__):
        if not name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{name}")
            summary = str(module.__doc__).splitlines()[0]
            scenarios.append(Scenario(name.replace("_", "-"), module.SUITE, summary, module.run))
    return sorted(scenarios, key=lambda scenario: (scenario.suite, scenario.name))

"""The benchmark that runs Lapse beside its peers. Start it with tests/bench/run."""

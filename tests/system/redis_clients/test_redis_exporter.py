"""prometheus-redis-exporter, which turns INFO, CONFIG GET and SLOWLOG into metrics."""

import subprocess
from contextlib import suppress

import pytest

from harness import web
from harness.ports import reserve_ports
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


@pytest.fixture
def export(stack):
    """The metrics of one scrape of a node, without their prefix."""

    def scrape(node, *flags):
        port = reserve_ports(stack)
        command = ["setpriv", "--pdeathsig", "KILL", "prometheus-redis-exporter", *flags]
        command += [f"-redis.addr=127.0.0.1:{node.port}", f"-web.listen-address=127.0.0.1:{port}"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).kill)

        def ask():
            with suppress(ConnectionRefusedError):
                return web.scrape(port)

        return {name.removeprefix("redis_"): value for name, value in wait_until(ask).items()}

    return scrape


def test_a_primary_is_exported_with_true_values(export, primary, replica):
    client = primary.redis()
    client.config_set("maxmemory", "100mb", "slowlog-log-slower-than", 0)
    client.set("lasting", "v")
    client.set("passing", "v", ex=1000)
    client.mget("lasting", "none", "nor this")
    client.config_set("slowlog-log-slower-than", -1)
    replica.catch_up(primary)
    expected = {
        "up": 1,
        'exporter_last_scrape_error{err=""}': 0,
        'db_keys{db="db0"}': 2,
        'db_keys_expiring{db="db0"}': 1,
        'db_keys{db="db15"}': 0,
        "keyspace_hits_total": 1,
        "keyspace_misses_total": 2,
        'commands_total{cmd="set"}': 2,
        "memory_max_bytes": 100 * 2**20,
        "config_maxmemory": 100 * 2**20,
        "memory_used_bytes": client.info()["used_memory"],
        "connected_slaves": 1,
        "master_repl_offset": client.info()["master_repl_offset"],
        "slowlog_length": client.slowlog_len(),
    }
    metrics = export(primary)
    assert {name: metrics.get(name) for name in expected} == expected
    assert any(name.startswith("connected_slave_offset_bytes{") for name in metrics)
    assert client.info()["total_error_replies"] == 0


def test_a_replica_is_exported_with_its_link_and_its_clients(export, primary, replica):
    listener = replica.redis(client_name="shop")
    listener.ping()
    metrics = export(replica, "-export-client-list")
    assert metrics[f'master_link_up{{master_host="127.0.0.1",master_port="{primary.port}"}}'] == 1
    assert any(name.startswith("instance_info") and 'role="slave"' in name for name in metrics)
    assert any(name.startswith("connected_client") and 'name="shop"' in name for name in metrics)

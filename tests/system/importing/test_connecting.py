"""URLs, passwords, TLS, and ends that are not what they should be."""

import json
import re
import signal
from urllib.parse import quote

import pytest

from harness.certificates import Authority
from harness.paths import ROOT
from harness.ports import reserve_ports
from importing.sources import contents, every_server, fill

pytestmark = pytest.mark.release_only

PASSWORD = "hunter2 @:/?%é"
ENCODED = quote(PASSWORD, safe="")


def failure(outcome, code):
    assert (outcome.code, outcome.out) == (code, b""), outcome
    assert "hunter2" not in outcome.error
    return outcome.error


def test_the_password_is_taken_as_redis_cli_takes_it(lapse, primary, new_source):
    source = new_source().start("--requirepass", PASSWORD)
    source.redis(password=PASSWORD).set("key", 1)
    for start, env in [
        (f"redis://:{ENCODED}@", "wrong"),
        (f"redis://{ENCODED}@", ""),
        (f" VALKEY://default:{ENCODED}@", ""),
        ("redis://hunter2 @%3a/?%25é@", ""),
        ("redis://", PASSWORD),
    ]:
        url = f"{start}{source.address}/"
        assert lapse.output("import", "--replace", url, REDISCLI_AUTH=env) == "Copied 1 key\n"
    assert "REDISCLI_AUTH" in failure(lapse.run("import", source.url), 4)
    wrong = lapse.run("--json", "import", f"redis://:hunter2@{source.address}")
    assert "refused the user or the password" in json.loads(failure(wrong, 4))["error"]["message"]


def test_each_end_gets_its_own_password(lapse, node, source):
    node.start("--requirepass", PASSWORD)
    source.redis().set("key", 1)
    assert "LAPSE_PASSWORD" in failure(lapse.run("import", source.url, REDISCLI_AUTH=PASSWORD), 4)
    assert lapse.output("import", source.url, LAPSE_PASSWORD=PASSWORD) == "Copied 1 key\n"
    assert "cmdstat_auth" not in source.redis().info("commandstats")
    lapse.output("import", source.url, LAPSE_PASSWORD=PASSWORD, REDISCLI_AUTH="not needed")


def test_a_source_that_quotes_the_password_is_not_repeated(lapse, primary, new_source):
    source = new_source().start("--rename-command", "AUTH", "")
    assert "unknown command" in failure(lapse.run("import", source.url, REDISCLI_AUTH=PASSWORD), 1)


@every_server
def test_the_user_of_the_manual_can_import_and_cannot_write(lapse, primary, new_source, program):
    source = new_source().start(program=program)
    old = source.redis()
    rules = re.search("ACL SETUSER importer (.*)", (ROOT / "docs/import.md").read_text())[1]
    old.execute_command("ACL", "SETUSER", "importer", *rules.split(), f">{PASSWORD}")
    for kind in ("string", "hash", "list", "set", "zset"):
        fill(old, kind, f"app:{kind}", 3)
    fill(old, "list", "large", 5 * 1024, 1024)
    url = f"redis://importer:{ENCODED}@{source.address}"
    lapse.output("import", url)
    assert contents(primary.redis()) == contents(old)
    assert old.acl_log() == []
    assert b"no permissions" in old.execute_command("ACL DRYRUN", "importer", "DEL", "large")

    old.execute_command("ACL", "SETUSER", "importer", "resetkeys", "~app:*")
    outcome = lapse.run(
        "import", "--replace", f"redis://importer:@{source.address}", REDISCLI_AUTH=PASSWORD
    )
    assert outcome.code == 1
    assert outcome.out.startswith(b"Copied 5 keys\nSkipped 1 key: the source would not show")
    old.execute_command("ACL", "SETUSER", "importer", "-multi")
    outcome = lapse.run("import", "--replace", url)
    assert outcome.code == 4
    assert "'multi'" in outcome.error


def start_with_tls(source, authority, clients="no"):
    source.start(
        *("--tls-port", source.spare_port, "--tls-auth-clients", clients),
        *("--tls-cert-file", authority.cert, "--tls-key-file", authority.key),
        *("--tls-ca-cert-file", authority.ca),
    )
    fill(source.redis(), "string", "key", 1024, 1024)
    return f"rediss://127.0.0.1:{source.spare_port}"


def test_tls_checks_the_source_and_shows_it_a_certificate(lapse, primary, new_source, authority):
    source = new_source()
    url = start_with_tls(source, authority, clients="yes")
    trust = ("--source-tls-ca", authority.ca)
    identity = ("--source-tls-cert", authority.cert, "--source-tls-key", authority.key)
    assert "is not trusted" in failure(lapse.run("import", url, *identity), 4)
    assert "--source-tls-cert" in failure(lapse.run("import", url, *trust), 3)
    assert "write rediss://" in failure(lapse.run("import", url.replace("rediss", "redis")), 3)
    plain = lapse.run("--timeout", "2s", "import", f"rediss://{source.address}", *trust)
    assert "may use no TLS" in failure(plain, 3)
    lapse.output("import", url, *trust, *identity)
    assert contents(primary.redis()) == contents(source.redis())
    by_name = url.replace("127.0.0.1", "localhost")
    lapse.output("import", by_name, *identity, SSL_CERT_FILE=str(authority.ca))


def test_a_certificate_for_another_name_must_be_expected(lapse, primary, new_source, tmp_path):
    authority = Authority(tmp_path / "other", "DNS:old.example")
    words = ("import", start_with_tls(new_source(), authority), "--source-tls-ca", authority.ca)
    assert "mismatch" in failure(lapse.run(*words), 4)
    assert "mismatch" in failure(lapse.run(*words, "--source-tls-name", "new.example"), 4)
    assert lapse.output(*words, "--source-tls-name", "old.example") == "Copied 1 key\n"


def test_bad_usage_is_named_before_anything_is_called(lapse, authority, stack):
    address = f"127.0.0.1:{reserve_ports(stack)}"
    secure = f"rediss://{address}"
    for words, cause in [
        ([], "source is required"),
        ([f"hunter2@{address}"], "does not begin with redis://"),
        ([f"lapse://:hunter2@{address}"], "does not begin with redis://"),
        (["redis://default:hunter2"], "the port is not"),
        (["redis://127.0.0.1:65536"], "the port is not"),
        (["redis://hunter2 !"], "the host is not"),
        ([f"redis://:hunter2%@{address}"], "%25"),
        ([f"redis://{address}/hunter2"], "the database is not"),
        ([f"redis://{address}?password=hunter2"], "parameters"),
        ([secure, f"redis://:hunter2@{address}"], "unexpected argument"),
        ([f"redis://{address}", "--source-tls-ca", authority.ca], "need the scheme rediss://"),
        ([secure, "--source-tls-ca", "missing.crt"], "No such file"),
        ([secure, "--source-tls-ca", authority.key], "as --source-tls-ca"),
        ([secure, "--source-tls-cert", authority.cert], "requires --source-tls-key"),
        (
            [secure, "--source-tls-cert", authority.ca, "--source-tls-key", authority.key],
            "mismatch",
        ),
    ]:
        assert cause in failure(lapse.run("import", *words), 2)


def test_a_source_that_is_absent_silent_or_no_redis_is_named(lapse, primary, source, stack):
    absent = f"127.0.0.1:{reserve_ports(stack)}"
    refused = lapse.run("import", f"redis://:hunter2@{absent}")
    assert f"cannot reach the source {absent}: Connection refused" in failure(refused, 3)
    other = lapse.run("import", f"redis://{primary.address}")
    assert f"the source {primary.address}" in failure(other, 3)
    source.process.send_signal(signal.SIGSTOP)
    silent = lapse.run("--timeout", "2s", "import", source.url)
    assert "did not answer within 2s" in failure(silent, 3)


def test_the_node_must_be_a_primary_and_not_the_source(lapse, primary, replica, source):
    assert "is a replica" in failure(lapse.run("--url", replica.url, "import", source.url), 1)
    itself = lapse.run("import", f"redis://127.0.0.1:{primary.port}")
    assert "is the node at --url" in failure(itself, 1)

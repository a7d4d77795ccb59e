import hashlib
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

INCREMENT = "return redis.call('set', KEYS[1], (redis.call('get', KEYS[1]) or 0) + 1)"


def over_grpc(node, *words):
    arguments = [str(word).encode() for word in words]
    return node.call("CacheService/Command", arguments=arguments).value


def grpc_error(node, script):
    with pytest.raises(grpc.RpcError) as caught:
        over_grpc(node, "EVAL", script, 0)
    return caught.value


def test_scripts_are_kept_by_their_digest_until_a_flush(lapse):
    script = "return {KEYS[1], ARGV[1], server == redis}"
    sha = hashlib.sha1(script.encode()).hexdigest()
    assert lapse("EVALSHA", sha, 0).startswith(b"-NOSCRIPT")
    assert lapse("SCRIPT", "LOAD", script) == f"$40\r\n{sha}\r\n".encode()
    assert lapse("EVALSHA_RO", sha.upper(), 1, "k", "v") == b"*3\r\n$1\r\nk\r\n$1\r\nv\r\n:1\r\n"
    assert script.encode() in lapse("SCRIPT", "SHOW", sha)
    assert lapse("SCRIPT", "EXISTS", sha, "other") == b"*2\r\n:1\r\n:0\r\n"
    assert lapse("SCRIPT", "FLUSH") == b"+OK\r\n"
    assert lapse("EVALSHA", sha, 0).startswith(b"-NOSCRIPT")
    lapse.eval(script)
    assert lapse("SCRIPT", "EXISTS", sha) == b"*1\r\n:1\r\n"
    assert lapse("SCRIPT", "KILL").startswith(b"-NOTBUSY")


def test_bad_calls_name_their_fault(lapse):
    assert b"can't be negative" in lapse("EVAL", "return 1", -1)
    assert b"greater than number of args" in lapse("EVAL", "return 1", 2, "k")
    for script, cause in {
        "redis.call()": b"at least one argument",
        "redis.call('nonsense')": b"Unknown command",
        "redis.call('get')": b"Wrong number of args",
        "redis.call('get', {})": b"strings or integers",
        "redis.call('shutdown')": b"not allowed from script",
        "redis.call('subscribe', 'c')": b"not allowed from script",
        "redis.set_repl(redis.REPL_NONE)": b"replicates every write",
        "#!lua": b"Invalid script shebang",
        "#!js\n": b"scripting engine 'js'",
        "#!lua name=x\n": b"shebang option: name=x",
        "#!lua flags=no-writes,fast\n": b"Unexpected flag in script shebang: fast",
        "#!lua flags=no-writes\r\n\r\nerror('x')": b"user_script:3: x",
    }.items():
        assert cause in lapse.eval(script), script


def test_a_scripts_text_stays_on_one_line(lapse, primary):
    assert lapse.eval(r"error('a\r\n+OK')").startswith(b"-ERR user_script:1: a  +OK script:")
    assert lapse.eval(r"redis.log(redis.LOG_WARNING, 'one\nline', 2)") == b"$-1\r\n"
    assert r"A script says: one\nline 2" in primary.output()


def test_scripts_are_atomic_for_other_clients(primary):
    def count(_):
        increment = primary.redis().register_script(INCREMENT)
        for _ in range(300):
            increment(keys=["n"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert primary.run("GET", "n") == b"1200"


def test_a_script_runs_inside_a_transaction(primary):
    transaction = primary.redis().pipeline()
    transaction.set("n", 1).eval(INCREMENT, 1, "n").get("n")
    transaction.eval_ro("return redis.pcall('del', 'n').err", 0)
    _, _, value, refusal = transaction.execute()
    assert value == b"2"
    assert b"read-only scripts" in refusal


def test_in_a_full_reply_a_script_that_wrote_says_that_it_ran(lapse):
    lapse("CONFIG", "SET", "max-reply-size", "1mb")
    lapse("MULTI")
    for ending in "('x'):rep(1e6)", "('x'):rep(1e5)", "{err = ('x'):rep(1e7)}":
        lapse.eval("redis.call('incr', 'n') return " + ending)
    replies = lapse("EXEC")
    assert b"\r\n-ERR the script ran, but its reply" in replies
    assert len(replies) < 2**20 + 1000


def test_effects_reach_the_replica_and_the_log(lapse, primary, replica):
    lapse.eval("redis.call('select', 0) redis.call('set', 'k', math.random()) error('late')")
    drawn = primary.run("GET", "k")
    assert 0 <= float(drawn) < 1
    replica.catch_up(primary)
    assert replica.run("GET", "k") == drawn
    assert primary.restart(signal.SIGKILL).run("GET", "k") == drawn


def test_script_expires_now(lapse, primary, replica):
    lapse("SET", "tmp", 1)
    replica.catch_up(primary)
    assert replica.run("DBSIZE") == 1
    assert lapse.eval("return redis.call('expire', 'tmp', 0)") == b":1\r\n"
    replica.catch_up(primary)
    assert primary.run("DBSIZE") == replica.run("DBSIZE") == 0


def test_time_stands_still_for_deadlines(lapse):
    script = """
    redis.call('set', 'k', 1, 'px', 1)
    local start = os.clock()
    while os.clock() < start + 0.05 do end
    return redis.call('pttl', 'k')
    """
    assert lapse.eval(script) == b":1\r\n"


def test_only_scripts_that_may_write_do(lapse, primary, replica, connect):
    write = "return redis.call('set', 'k', 2)"
    lapse("SET", "k", 1)
    assert b"read-only scripts" in lapse("EVAL_RO", write, 0)
    assert b"read-only scripts" in lapse.eval("#!lua flags=no-writes\n" + write)
    assert b"using *_ro command" in lapse("EVAL_RO", "#!lua\nreturn 1", 0)
    replica.catch_up(primary)
    follower = connect(replica)
    assert follower.eval(write).startswith(b"-READONLY")
    assert follower.eval("#!lua\nreturn 1").startswith(b"-READONLY")
    assert follower.eval("return redis.call('get', 'k')") == b"$1\r\n1\r\n"


def test_a_full_node_refuses_only_a_first_write(lapse):
    write = "return redis.call('set', 'k', 1)"
    lapse("SET", "ballast", bytes(3_000_000))
    lapse("CONFIG", "SET", "maxmemory", "2mb")
    assert lapse.eval(write).startswith(b"-OOM")
    assert lapse.eval("#!lua\nreturn 1").startswith(b"-OOM")
    assert lapse.eval("#!lua flags=no-writes\nreturn 1") == b":1\r\n"
    assert lapse.eval("redis.call('del', 'k') " + write) == b"+OK\r\n"
    assert lapse.eval("#!lua flags=allow-oom\n" + write) == b"+OK\r\n"


def test_scripts_run_over_grpc(primary):
    assert over_grpc(primary, "EVAL", INCREMENT, 1, "n").status == "OK"
    items = over_grpc(primary, "EVAL", r"return {1, {err = 'MY x'}, {ok = '\255'}}", 0).array.values
    assert (items[0].integer, items[1].error, items[2].status) == (1, "MY x", r"\xff")
    nest = "local t = 1 for i = 1, %d do t = {t} end return t"
    assert over_grpc(primary, "EVAL", nest % 32, 0).array.values
    assert "may nest 32 deep" in grpc_error(primary, nest % 33).details()
    assert "xxx" in grpc_error(primary, "error(('x'):rep(1e6))").details()


def test_nothing_invites_an_sdk_to_run_a_script_twice(new_node):
    node = new_node().start("--grpc-max-message-size", "2mb")
    lists = node.call("AdminService/Discover", with_commands=True)
    assert {"eval", "evalsha"} <= set(lists.write_commands) - set(lists.read_commands)
    assert {"eval_ro", "evalsha_ro"} <= set(lists.read_commands)
    codes = ["LOADING", "READONLY", "MISCONF", "NOREPLICAS", "TOOBIG", "OOM", "STALE", "LOST"]
    made_up = [f"return {{err = '{code} x'}}" for code in codes] + ["error({err = 'TOOBIG x'})"]
    too_large = ["return ('x'):rep(3e6)", r"return {ok = ('\255'):rep(1e6)}"]
    for effect in "redis.call('incr', 'n') ", "redis.call('publish', 'c', 'm') ":
        for ending in made_up + too_large:
            assert grpc_error(node, effect + ending).details().startswith("ERR "), ending
    for ending in made_up:
        assert grpc_error(node, ending).code() == grpc.StatusCode.INVALID_ARGUMENT, ending
    for ending in too_large:
        assert grpc_error(node, ending).details().startswith("TOOBIG "), ending
    node.run("CONFIG", "SET", "min-replicas-to-write", 1)
    assert grpc_error(node, "redis.call('incr', 'n')").details().startswith("NOREPLICAS ")


@pytest.mark.parametrize("scan", ["'scan'", "'sscan', 'set'"])
@pytest.mark.parametrize("given", ["page[1]", "tonumber(page[1])", "tostring(tonumber(page[1]))"])
def test_a_scan_cursor_survives_being_a_lua_number(lapse, scan, given):
    lapse.eval("for i = 1, 1000 do redis.call('sadd', 'set', i) end")
    lapse.eval("for i = 2, 1000 do redis.call('set', i, '') end")
    script = f"""
        local cursor, found = 0, 0
        repeat
            local page = redis.call({scan}, cursor)
            cursor, found = {given}, found + #page[2]
        until tonumber(cursor) == 0
        return found"""
    assert lapse.eval(script) == b":1000\r\n"

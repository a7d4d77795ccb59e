import pytest

TOO_SLOW = b"-ERR Script stopped: it ran past the time limit of 50 ms (lua-time-limit)."
TOO_LARGE = b"-ERR Script stopped: it needed more than the memory limit of 8388608 bytes"

# Each would run for hours, or for ever.
ENDLESS = """
while true do end
while true do pcall(function() while true do end end) end
local function spin() while true do end end xpcall(spin, spin)
local function spin() while true do end end xpcall(error, spin)
while true do coroutine.resume(coroutine.create(function() while true do end end)) end
local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end f(60)
while true do redis.pcall('get', 'k') end
return ('a'):rep(200):find(('a*'):rep(20) .. 'b')
return ('a'):rep(200):gsub(('.-'):rep(20) .. 'b', '')
for _ in ('('):rep(3e6):gmatch('%b()') do end
return ('a'):rep(2e6):match('[' .. ('b'):rep(2e6) .. 'a]*')
local s, t = ('\\0'):rep(2e6), {} for i = 1, 1e4 do t[i] = s end table.sort(t)
for i = 1, 1e3 do table.insert({}, -2 ^ 31, 1) end
return loadstring('local a return ' .. ('a or '):rep(1e6) .. 'a')
load(math.random)
"""

GREEDY = """
return ('x'):rep(1e15)
local s = 'x' while true do s = s .. s end
local t = {} while true do pcall(function() t[#t + 1] = {} end) end
local t = {} while true do coroutine.resume(coroutine.create(function() t[#t + 1] = {} end)) end
local t = {} for i = 1, 30 do t = {t, t} end return t
local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)
cjson.encode_sparse_array(false, 0) return cjson.encode({[2 ^ 30] = 1})
return pcall(cjson.decode, '[' .. ('[],'):rep(5e5) .. '1]')
local t = {} for i = 1, 15 do t = {t, t, t, t, t, t, t, t} end return cmsgpack.pack(t)
local s = ('x'):rep(1e6) return struct.pack(('s'):rep(9), s, s, s, s, s, s, s, s, s)
return ('x'):rep(1e5):gsub('.', ('y'):rep(1e5))
redis.call('sadd', 'set', 'member') return #redis.call('srandmember', 'set', -1e6)
"""

MEDDLING = """
string.rep = nil
rawset(string, 'mark', 1)
rawset(_G, 'mark', 1)
table.insert(redis, 1)
setmetatable(_G, {})
setmetatable(math, nil)
getmetatable(_G).__index.mark = 1
getmetatable('').__index.rep = nil
getmetatable('').__index = {}
select(2, pairs(string)).rep = nil
loadstring('mark = 1')()
coroutine.wrap(function() mark = 1 end)()
for _, value in pairs(_G) do if type(value) == 'table' then value.mark = 1 end end
"""


def test_nothing_escapes_the_time_limit(lapse):
    sha = lapse("SCRIPT", "LOAD", "return 7").split()[1]
    for script in ENDLESS.strip().splitlines():
        lapse("CONFIG", "SET", "lua-time-limit", 50)
        assert lapse.eval(script).startswith(TOO_SLOW), script
        lapse("CONFIG", "SET", "lua-time-limit", 0)
        assert lapse("EVALSHA", sha, 0) == b":7\r\n"


def test_nothing_escapes_the_memory_limit(lapse, primary):
    lapse("CONFIG", "SET", "script-max-memory", "8mb", "lua-time-limit", 0)
    scripts = GREEDY.strip().splitlines()
    for script in scripts:
        assert lapse.eval(script).startswith(TOO_LARGE), script
        assert lapse.eval("return #('x'):rep(1e6)") == b":1000000\r\n"
    assert primary.info()["stopped_scripts"] == len(scripts)
    assert lapse("CONFIG", "RESETSTAT") == b"+OK\r\n"
    assert primary.info()["stopped_scripts"] == 0


def test_garbage_does_not_add_up_to_the_limit_or_stay_behind(lapse, primary):
    lapse("CONFIG", "SET", "script-max-memory", "64mb", "lua-time-limit", 0)
    assert lapse.eval("for i = 1, 200 do local s = ('x'):rep(1e6) .. i end return 1") == b":1\r\n"
    assert lapse.eval("return #ARGV[1]", bytes(30_000_000)) == b":30000000\r\n"
    assert primary.info()["used_memory_scripts"] < 1_000_000


@pytest.mark.release_only
def test_a_parser_that_is_stopped_leaks_nothing(lapse, primary):
    lapse("CONFIG", "SET", "script-max-memory", "8mb")
    text = '["' + "x" * 2_000_000 + '",' + "[]," * 200_000 + "1]"
    for _ in range(100):
        assert lapse.eval("cjson.decode(ARGV[1])", text).startswith(TOO_LARGE)
    assert primary.peak_resident_bytes() < 150_000_000


@pytest.mark.release_only
def test_its_notifications_do_not_pile_up(lapse, primary):
    lapse("CONFIG", "SET", "notify-keyspace-events", "Em", "lua-time-limit", 0)
    script = "local key = ('k'):rep(ARGV[1]) for i = 1, ARGV[2] do redis.call('get', key) end"
    for key_bytes, reads in (1_000_000, 500), (1000, 500_000):
        assert lapse.eval(script, key_bytes, reads) == b"$-1\r\n"
    assert primary.peak_resident_bytes() < 150_000_000


def test_deep_nesting_meets_a_stated_limit(lapse):
    nest = "local t = 1 for i = 1, ARGV[1] do t = {t} end "
    assert lapse.eval(nest + "return t", 256) == b"*1\r\n" * 256 + b":1\r\n"
    assert b"may nest 256 deep" in lapse.eval(nest + "return t", 257)
    assert b"may nest 256 deep" in lapse.eval("local t = {} t.map = {[t] = t} return t")
    assert lapse.eval(nest + "return #cjson.encode(t)", 1000) == b":2001\r\n"
    unlimited = "cjson.encode_max_depth(1e9) cjson.decode_max_depth(1e9) "
    assert b"nesting (1001)" in lapse.eval(unlimited + nest + "cjson.encode(t)", 100_000)
    assert b"structures (1001)" in lapse.eval(unlimited + "cjson.decode(('['):rep(1e6))")
    assert b"Too many nested" in lapse.eval(r"cmsgpack.unpack(('\145'):rep(1e6))")
    assert b"pattern too complex" in lapse.eval("('a'):rep(1e6):find(('a?'):rep(1e6))")
    assert b"too many syntax levels" in lapse.eval("return " + "(" * 100_000)
    assert b"stack overflow" in lapse.eval("local function f() ('a'):gsub('.', f) end f()")
    assert b"stack overflow" in lapse.eval("local function f() coroutine.wrap(f)() end f()")


def test_extreme_numbers_do_no_harm(lapse):
    assert b"too many results" in lapse.eval("return unpack({}, -2 ^ 31, 2 ^ 31 - 1)")
    assert lapse.eval("return bit.tohex(255, -2 ^ 31)") == b"$8\r\n000000FF\r\n"
    assert lapse.eval("return (''):rep(1e15)") == b"$0\r\n\r\n"
    assert lapse.eval("return redis.call('echo', 0 / 0)").endswith(b"nan\r\n")
    assert lapse.eval("return {double = 0 / 0}").endswith(b"nan\r\n")
    assert lapse.eval("return 1e30") == b":-9223372036854775808\r\n"


def test_there_are_no_files_processes_or_bytecode(lapse):
    names = "io dofile loadfile require package debug print getfenv setfenv newproxy"
    for name in names.split():
        assert b"nonexistent global variable" in lapse.eval(f"return {name}")
    assert (
        lapse.eval("return {next(os), next(os, 'clock') == nil}") == b"*2\r\n$5\r\nclock\r\n:1\r\n"
    )
    assert lapse.eval("return string.dump == nil") == b":1\r\n"
    assert b"near 'char(27)'" in lapse.eval(b"\x1bLuaQ")
    assert b"near 'char(27)'" in lapse.eval(r"return select(2, loadstring('\27LuaQ'))")
    assert b"near 'char(27)'" in lapse.eval(
        r"local t = {'\27LuaQ'} return select(2, load(function() return table.remove(t) end))"
    )


def test_no_script_changes_what_the_next_one_sees(lapse):
    look = "return {('a'):rep(2), rawget(_G, 'mark'), cjson.encode(1 / 3), #KEYS, true, false}"
    clean = lapse.eval(look)
    for script in MEDDLING.strip().splitlines():
        assert lapse.eval(script).startswith(b"-ERR"), script
        assert lapse.eval(look) == clean, script
    settings = "KEYS[1] = 1 redis.setresp(3) redis.call('select', 1) collectgarbage('stop') "
    settings += "cjson.encode_number_precision(2) return cjson.encode(1 / 3)"
    assert lapse.eval(settings) == b"$4\r\n0.33\r\n"
    assert lapse.eval(look) == clean
    lapse("SET", "k", 1)
    assert lapse.eval("return redis.call('get', 'k')") == b"$1\r\n1\r\n"

    def draw_after_a_seed():
        lapse.eval("math.randomseed(1)")
        return lapse.eval("return tostring(math.random())")

    assert draw_after_a_seed() != draw_after_a_seed()


def test_the_cache_is_bounded_and_prefers_loaded_scripts(primary):
    client = primary.redis()
    loaded = client.script_load("return 'loaded'")
    for number in range(600):
        assert client.eval(f"return {number}", 0) == number
    assert client.info()["number_of_cached_scripts"] == 501
    assert client.evalsha(loaded, 0) == b"loaded"

    client.config_set("script-cache-size", "1mb")
    padded = []
    for number in range(40):
        padded.append(client.script_load(f"return {number} --" + "x" * 100_000))
        assert client.evalsha(loaded, 0) == b"loaded"
    assert client.script_exists(padded[0], padded[-1]) == [False, True]
    assert client.info()["used_memory_scripts"] < 2_000_000
    with pytest.raises(Exception, match="exceeds script-cache-size"):
        client.script_load("--" + "x" * 2_000_000)

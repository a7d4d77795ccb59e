"""The same scripts run on Lapse and on a real Redis."""

import random

import pytest

CONVERSIONS = r"""
return {1.9, -1.9, true, false, 'a\0b', nil, 3}
return {1, {err = 'MY error'}, {ok = 'fine'}, type, {{}}}
return {{ok = 'a\r\nb'}, {err = 'a\r\nb'}, {err = 1, ok = 2, 3}}
return {{double = 1.5}, {map = {a = 1}}, {set = {a = 1}}, {big_number = '1\r\n2'}}
return {verbatim_string = {format = 'txt', string = 'hi'}}
return {#KEYS, #ARGV, _VERSION}
return redis.call('set', 's', 'abc')
return {redis.call('get', 'none') == false, redis.call('ping').ok, redis.call('mget', 's', 'none')}
return {redis.call('echo', 1.5), redis.call('echo', 1e15), redis.call('echo', -7)}
redis.call('hset', 'h', 'a', 1) redis.call('zadd', 'z', 1.5, 'a') redis.call('sadd', 'm', 'a')
return {redis.call('hgetall', 'h'), redis.call('zscore', 'z', 'a'), redis.call('smembers', 'm')}
redis.setresp(3) return {redis.call('hgetall', 'h'), redis.call('zscore', 'z', 'a'), true, false}
redis.setresp(3) return {redis.call('smembers', 'm').set.a, type(redis.call('get', 'none'))}
return {true, false}
return redis.call('incr', 's')
return redis.pcall('incr', 'h')
return {pcall(redis.call, 'incr', 's')}
return {xpcall(function() redis.call('incr', 's') end, function(e) return e.err end)}
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
return {redis.error_reply('x'), redis.error_reply('-MY text\r\n'), redis.error_reply()}
return {redis.status_reply('fine'), redis.sha1hex(''), redis.replicate_commands()}
return nothing
anything = 1
redis.call = nil
error('boom')
error({err = 'MY text'})
error()
return (
return 1 + {}
local function f() return f() + 1 end return f()
"""

LIBRARIES = r"""
math.randomseed(7) return {math.random(100), math.random(5, 50), tostring(math.random())}
return {bit.tohex(255), bit.tohex(255, -2), bit.tohex(1, 99), bit.band(6, 3), bit.lshift(1, 31)}
return {('ab'):rep(5), ('ab'):rep(0), ('ab'):rep(-1), (''):rep(3), unpack({1, 2, 3}, 2)}
local t = {3, 1} table.insert(t, 2) table.insert(t, 1, 9) return {table.remove(t, 2), t}
local t = {3, 1, 2} table.sort(t) return {t, table.remove(t), table.remove(t, 7)}
local t = {3, 1, 2} table.sort(t, function(a, b) return a > b end) return t
table.insert({})
local f = coroutine.wrap(function(a) return coroutine.yield(a + 1) * 2 end) return {f(1), f(5)}
local c = coroutine.create(function() error('x') end) return {coroutine.resume(c)}
local c = coroutine.create(function() end) coroutine.resume(c) return {coroutine.resume(c)}
local c c = coroutine.create(function() return coroutine.resume(c) end) return {coroutine.resume(c)}
return coroutine.wrap(function() error('x') end)()
return {loadstring('return 1 + ...')(2), loadstring('return (')}
local pieces = {'7', 'return '} return load(function() return table.remove(pieces) end)()
local n = 0 for _ in pairs(bit) do n = n + 1 end return {n, rawget(_G, 'nothing') == nil}
return cjson.encode({1, {}, {a = 1.5}, 2 ^ 53, cjson.null, '/"\1', {[3] = true}})
return cjson.decode('[1, "\\u00e9", [true, null, 2], {"ok": "fine"}]')
return cjson.decode('{')
return cjson.encode({[100] = 1})
return cjson.encode(type)
local t = {} t[1] = t return cjson.encode(t)
return cjson.decode(('['):rep(100000))
return cmsgpack.pack(0, 127, 128, 255, 256, 65536, 2 ^ 32, -1, -32, -33, -128, -129, -2 ^ 31 - 1)
return cmsgpack.pack(1.5, 0.1, 1 / 0, true, nil, {}, {1, 2}, {a = 1}, {[2] = 1}, type)
return cmsgpack.pack(('x'):rep(31), ('x'):rep(32), ('x'):rep(256), {('x'):rep(16):byte(1, -1)})
local t = {} t[1] = t return cmsgpack.pack(t)
return {cmsgpack.unpack(cmsgpack.pack(-200, 2 ^ 40, 2.5, ('x'):rep(70000), {1, {ok = 'y'}}))}
return {{cmsgpack.unpack_one('\1\2')}, {cmsgpack.unpack_limit('\1\2\3', 2, 1)}}
return cmsgpack.unpack('\221\255\255\255\255\1')
return cmsgpack.unpack('\193')
return struct.pack('>I2Bc0sfdbxhlTi3!4i', 258, 3, 'abc', 'z', 1.5, 2.5, -1, -2, 3, 4, -5, 6)
return {struct.unpack('Bc0I', struct.pack('Bc0I', 2, 'ab', 7))}
return {struct.unpack('<!i2xsdi3c2', struct.pack('<!i2xsdi3c2', -2, 'z', 8.5, -9, 'abc'))}
return {struct.size('!bdc3h'), struct.unpack('b', 'ab', 2)}
return struct.unpack('I', 'a')
return struct.unpack('s', 'a')
return struct.unpack('bc0', '\255a')
return struct.pack('q', 1)
return struct.size('s')
"""

ALL_PATTERN_FUNCTIONS = """
local text, pattern, model, start = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local function all()
  local found = {}
  for a, b in text:gmatch(pattern) do found[#found + 1] = {a, b} end
  return found
end
return {
  {pcall(string.find, text, pattern, start)},
  {pcall(string.find, text, pattern, start, true)},
  {pcall(string.match, text, pattern, start)},
  {pcall(string.gsub, text, pattern, model)},
  {pcall(string.gsub, text, pattern, {a = 'A', b = false, [1] = 2}, start)},
  {pcall(string.gsub, text, pattern, function(a, b) return b end)},
  {pcall(all)},
}
"""


@pytest.mark.parametrize("protocol", [2, 3])
def test_values_and_errors_convert_as_in_redis(lapse, real_redis, protocol):
    for server in lapse, real_redis:
        server("HELLO", protocol)
    for script in CONVERSIONS.strip().splitlines():
        assert lapse.eval(script) == real_redis.eval(script), script


def test_the_libraries_behave_as_rediss(lapse, real_redis):
    for script in LIBRARIES.strip().splitlines():
        assert lapse.eval(script) == real_redis.eval(script), script


def test_random_patterns_match_as_in_redis(lapse, real_redis):
    draw = random.Random(1)
    pieces = "a b a b . . * + - ? ( ) () (a) (.-) ^ $ % %a %A %d %s %w %z %1 %2 %. [ ] [ab] [^a]"
    pieces += " [a-c] []] [%d-] [a-] %b() %bab %f[%w] %f[^a] %f \0 \xe9"
    for _ in range(4000):
        text = "".join(draw.choices("aaabb1 ().-]\0\xe9", k=draw.randrange(10)))
        pattern = "".join(draw.choices(pieces.split(), k=draw.randrange(6)))
        model = "".join(draw.choices(["x", "%0", "%1", "%2", "%%", "%"], k=draw.randrange(3)))
        call = ALL_PATTERN_FUNCTIONS, text, pattern, model, draw.randint(-4, 4)
        assert lapse.eval(*call) == real_redis.eval(*call), call[1:]

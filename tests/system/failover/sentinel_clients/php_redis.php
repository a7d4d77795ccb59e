<?php
// As ruby_redis.rb. This client leaves it to its user to connect to what a Sentinel names.

[, $name, $password] = $argv;

function connect(string $name, string $password, array $ports, bool $to_primary): Redis
{
    foreach ($ports as $port) {
        try {
            $sentinel = new RedisSentinel('127.0.0.1', (int) $port);
            $linked = fn ($each) => $each['flags'] === 'slave' && $each['master-link-status'] === 'ok';
            $replica = current(array_filter($sentinel->slaves($name), $linked));
            $address = $to_primary
                ? $sentinel->getMasterAddrByName($name)
                : ($replica ? [$replica['ip'], $replica['port']] : false);
            if ($address && $sentinel->ping() && $sentinel->ckquorum($name)) {
                $redis = new Redis();
                $redis->connect($address[0], (int) $address[1]);
                $redis->auth($password);
                return $redis;
            }
        } catch (RedisException) {
        }
    }
    throw new RedisException('no Sentinel names a node that answers');
}

while ($line = fgets(STDIN)) {
    $words = explode(' ', trim($line));
    try {
        $redis = connect($name, $password, array_slice($argv, 3), $words[0] === 'set');
        $set = fn () => $redis->set('php-redis', $words[1]) ? 'OK' : $redis->getLastError();
        echo $words[0] === 'set' ? $set() : $redis->get('php-redis'), "\n";
    } catch (RedisException $error) {
        echo $error->getMessage(), "\n";
    }
}

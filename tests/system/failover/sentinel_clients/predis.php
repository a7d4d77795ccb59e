<?php
// As ruby_redis.rb.

// Debian's release is older than its PHP.
error_reporting(E_ALL & ~E_DEPRECATED);
require 'Predis/autoload.php';

[, $name, $password] = $argv;
$sentinels = array_map(fn ($port) => "tcp://127.0.0.1:$port?timeout=60", array_slice($argv, 3));

function connect(array $sentinels, string $name, string $password): Predis\Client
{
    $options = ['replication' => 'sentinel', 'service' => $name];
    $client = new Predis\Client($sentinels, $options + ['parameters' => ['password' => $password]]);
    $client->getConnection()->setUpdateSentinels(true);
    $client->getConnection()->setRetryWait(20);
    return $client;
}

// A client that has written reads from the primary too.
$writer = connect($sentinels, $name, $password);
while ($line = fgets(STDIN)) {
    $words = explode(' ', trim($line));
    try {
        echo $words[0] === 'set'
            ? $writer->set('predis', $words[1])
            : connect($sentinels, $name, $password)->get('predis'), "\n";
    } catch (Predis\PredisException $error) {
        echo $error->getMessage(), "\n";
    }
}

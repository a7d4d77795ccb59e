# usage: NAME PASSWORD PORT... Each line of input is "set VALUE" or "get", which asks a replica.
require "redis"

name, password, *ports = ARGV
sentinels = ports.map { |port| { host: "127.0.0.1", port: port.to_i } }
primary, replica = %i[master slave].map do |role|
  Redis.new(host: name, sentinels: sentinels, role: role, password: password)
end

$stdout.sync = true
$stdin.each_line do |line|
  verb, value = line.split
  puts verb == "set" ? primary.set("ruby-redis", value) : replica.get("ruby-redis").to_s
rescue Redis::BaseError, SystemCallError => e
  puts e.inspect
end

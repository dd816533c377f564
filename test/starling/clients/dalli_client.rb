# Uses the server on the given port as a Dalli program would, and prints what it saw.
require 'dalli'
require 'json'

Dalli.logger.level = Logger::FATAL
client = Dalli::Client.new("127.0.0.1:#{ARGV[0]}", protocol: :meta, socket_timeout: 15)
seen = { version: client.version.values }

# Dalli compresses the last one, and says so in its flags.
values = ['text', 42, { typed: [true] }, 'x' * 100_000]
seen[:stored] = values.all? { |value| client.set('q', value, 60) }
client.flush
seen[:typed] = Array.new(3) { client.get('q') } + [client.get('q').size, client.get('q')]

client.set('q', 'job')
seen[:reliable] = %w[q/open/t=1000 q/abort q/open q/close q/t=10].map { |key| client.get(key) }

client.set('a', 1)
client.set('größe', 2)
seen[:many] = client.get_multi('a', 'größe', 'c')

client.quiet { 100.times { |number| client.set('bulk', number) } }
seen[:items] = client.stats.values.first['queue_bulk_items']
seen[:deleted] = Array.new(2) { client.delete('bulk') }

puts JSON.generate(seen)

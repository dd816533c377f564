"""Uses the server on the given port as a pymemcache program would, and prints what it saw."""
import json
import sys

from pymemcache import serde
from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheClientError

client = Client(("127.0.0.1", int(sys.argv[1])), serde=serde.pickle_serde, timeout=15)
seen = {"version": client.version().decode()}

for value in ["text", 42, {"typed": [True]}]:
    client.set("q", value, expire=60)
client.flush_all()
seen["typed"] = [client.get("q") for _ in range(4)]

client.set("q", "job")
steps = ["q/open/t=1000", "q/abort", "q/open", "q/close", "q/t=10"]
seen["reliable"] = [client.get(key) for key in steps]

client.set_many({"a": 1, "b": 2}, noreply=False)
seen["many"] = client.get_many(["a", "b", "c"])

for number in range(1000):
    client.set("bulk", number)
seen["items"] = client.stats()[b"queue_bulk_items"]
seen["deleted"] = [client.delete("bulk", noreply=False) for _ in range(2)]

# The error of a noreply set surfaces in the next call, which then drops its connection.
client.set("q", "kept")
client.set("no/slashes", "x")
try:
    client.get("q")
except MemcacheClientError:
    seen["afterRefusal"] = ["refused", client.get("q")]

print(json.dumps(seen))

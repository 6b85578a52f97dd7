"""Quix Streams' stateful counter for each key: JSON in, and a message out for every 1,000th event of a key.

It prints its events per CPU-second between the first event and the last, so its start-up is left out.
"""

import sys
import time

from quixstreams import Application

broker, source, count, folder = sys.argv[1:]
app = Application(
    broker_address=broker,
    consumer_group=f"{source}-quix",
    auto_offset_reset="earliest",
    state_dir=folder,
    loglevel=None,
)
seen, started = 0, None


def counted(event, state):
    global seen, started
    seen += 1
    if seen == 1:
        started = time.process_time()
    elif seen == int(count):
        print(seen / (time.process_time() - started))
        app.stop()
    state.set("count", total := state.get("count", 0) + 1)
    return total


totals = app.dataframe(app.topic(source)).apply(counted, stateful=True)
totals.filter(lambda total: total % 1_000 == 0).to_topic(app.topic(f"{source}-quix"))
app.run()

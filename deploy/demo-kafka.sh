#!/usr/bin/env bash
# A broker, a worker and a simulated fleet, with the alerts scrolling by. Ctrl-C stops it all, as does the log's end.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
folder=$(mktemp -d)
free_port() { python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
port=$(free_port)
export FORESHOCK_BROKERS=127.0.0.1:$port
started=()

finish() {
    trap '' INT TERM
    echo "Stopping." >&2
    for pid in ${started[@]+"${started[@]}"}; do
        kill "$pid" 2>/dev/null && wait "$pid" || true
    done
    "$here/kafka/broker.sh" stop "$folder/broker"
    rm -rf "$folder"
}
trap finish EXIT
trap 'exit 0' INT TERM

"$here/kafka/broker.sh" start "$folder/broker" "$port" "$(free_port)"
python - "$folder" <<'END'
import sys
from pathlib import Path

from foreshock.connectors.reading import write_events
from foreshock.demo.fleet import START, WARMUP_DAYS, simulate_fleet
from foreshock.durations import DAY

events, _ = simulate_fleet()
past = events["time"] < START + WARMUP_DAYS * DAY
write_events(Path(sys.argv[1], "past.csv"), events.filter(past), dated=True)
write_events(Path(sys.argv[1], "live.csv"), events.filter(~past), dated=True)
END
foreshock fit "$folder/past.csv" --false-alarms 1/d --out "$folder/model"

# Job control keeps Ctrl-C from reaching these, so that `finish` can stop them in order.
set -m
foreshock worker --model "$folder/model" --store "$folder/store" --lateness 0s --idle-after 2s &
started+=($!)
until [ -e "$folder/store/overview" ]; do
    kill -0 "${started[0]}" && sleep 0.5
done
foreshock tail alerts --from-start > >(python -uc '
import json, sys
for alert in map(json.loads, sys.stdin):
    print(alert["time"][:16], alert["status"].ljust(8), alert["message"])
') &
started+=($!)
echo "Nine days of 40 pumps follow, in about a minute." >&2
foreshock produce "$folder/live.csv" --speed 13000 &
started=($! "${started[@]}")
set +m
wait $!
sleep 4

#!/usr/bin/env bash
# One Apache Kafka broker on 127.0.0.1, for development and tests. Needs Java 17 and, the first time, Maven.
#
#   broker.sh start|stop [FOLDER [PORT [CONTROLLER_PORT]]]
#
# FOLDER keeps its topics between starts. Lines in FOLDER/extra.properties override the settings below.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
home=$(dirname "$(dirname "$here")")/.kafka
jars=$home/jars-$(cksum <"$here/pom.xml" | cut -d' ' -f1)
folder=${2:-$home/broker}
port=${3:-9092}
controller_port=${4:-$((port + 1))}
java=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.showDateTime=true -cp "$jars/*")

fail() { echo "Error: $1" >&2; exit 1; }

# The command line is checked, since after a reboot the number may be another program's.
running() { [ -f "$folder/pid" ] && ps -ww -o args= -p "$(cat "$folder/pid")" | grep -q 'kafka\.Kafka'; }

fetch_jars() {
    command -v mvn >/dev/null || fail "Maven is needed to fetch Kafka; install the package maven"
    echo "Fetching Kafka's jars, once." >&2
    mkdir -p "$home"
    draft=$(mktemp -d "$home/draft.XXXXXX")
    mvn --quiet --batch-mode -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$draft" >&2
    if [ -d "$jars" ]; then rm -r "$draft"; else mv "$draft" "$jars"; fi
}

write_settings() {
    cat <<END
node.id=1
process.roles=broker,controller
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
controller.quorum.voters=1@127.0.0.1:$controller_port
log.dirs=$folder/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=4000000
END
    [ ! -f "$folder/extra.properties" ] || cat "$folder/extra.properties"
}

start() {
    command -v java >/dev/null || fail "Java 17 or later is needed; install the package default-jre-headless"
    ! running || fail "a broker is already running from $folder"
    [ -d "$jars" ] || fetch_jars
    mkdir -p "$folder"
    write_settings >"$folder/server.properties"
    [ -f "$folder/data/meta.properties" ] ||
        "${java[@]}" kafka.tools.StorageTool format --cluster-id foreshock-development0 \
            --config "$folder/server.properties" >"$folder/log" 2>&1 || fail "formatting failed; see $folder/log"
    : >"$folder/log"
    # Job control gives it a process group of its own, so that Ctrl-C stops its clients first.
    set -m
    "${java[@]}" kafka.Kafka "$folder/server.properties" >>"$folder/log" 2>&1 </dev/null &
    set +m
    echo $! >"$folder/pid"
    until grep -q 'Kafka Server started' "$folder/log"; do
        kill -0 $! 2>/dev/null || fail "the broker did not start; see $folder/log"
        sleep 0.2
    done
    echo "Kafka is listening on 127.0.0.1:$port." >&2
}

stop() {
    if running; then kill "$(cat "$folder/pid")"; fi
    while running; do sleep 0.2; done
    rm -f "$folder/pid"
}

case ${1:-} in
    start | stop) "$1" ;;
    *) fail "usage: $0 start|stop [FOLDER [PORT [CONTROLLER_PORT]]]" ;;
esac

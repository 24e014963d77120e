#!/bin/sh
# A node, an application and a consumer, made of nothing but kcat. A scheduler must be running on the same cluster.
#
#     treadle scheduler --bus kafka://localhost:9092 &
#     sh examples/kcat.sh localhost:9092
set -eu
brokers=${1:-localhost:9092}
cluster=${TREADLE_CLUSTER:-treadle}
app=kcat-$$

produce() { echo "$2" | kcat -P -b "$brokers" -t "$cluster.$1"; }

# Prints the first record of a topic that matches. Without read_committed, aborted decisions would show too.
await() {
    until kcat -C -q -e -b "$brokers" -t "$cluster.$1" -o beginning -X isolation.level=read_committed \
        -X fetch.wait.max.ms=50 | grep "\"type\":\"$2\"" | grep -m 1 "\"app\":\"$app\""; do
        sleep 0.2
    done
}

produce heartbeats '{"type":"heartbeat","node":"kcat-node","resources":{"cpu":4,"memory":"8Gi"},"labels":{"kcat":""}}'
produce requests '{"type":"request","app":"'$app'","id":"work","resources":{"cpu":2},"where":"kcat"}'

allocated=$(await allocations allocated)
echo "$allocated"
container=$(echo "$allocated" | sed 's/.*"container":"\([^"]*\)".*/\1/')

produce requests '{"type":"release","app":"'$app'","container":"'"$container"'","exit_code":0}'
await outcomes finished

#!/bin/sh
# Usage: unshare --map-root-user --net --uts shaped-link.sh RATE PROGRAM [ARGUMENT]...
# Runs two ranks in two network namespaces, joined only by a veth pair that carries RATE each way.
set -eu
rate=$1
shift
near=192.0.2.1
far=192.0.2.2

unshare --net --uts sleep 300 &
holder=$!
trap 'kill "$holder"' EXIT
while [ "$(readlink "/proc/$holder/ns/uts")" = "$(readlink /proc/self/ns/uts)" ]; do sleep 0.01; done
there="nsenter --target $holder --net --uts"

ip link add name wire type veth peer name wire netns "$holder"
configure() {
    $3 hostname "$1"
    $3 ip link set lo up
    $3 ip address add "$2/24" dev wire
    $3 ip link set wire up
    $3 tc qdisc add dev wire root tbf rate "$rate" burst 8k latency 100ms
}
configure near "$near" env
configure far "$far" "$there"

# It stands in for ssh.
printf '#!/bin/sh\nshift\nexec %s sh -c "$*"\n' "$there" >agent
chmod +x agent
mpirun -n 2 --host "$near,$far" --bind-to none --mca plm_rsh_agent "$PWD/agent" \
    --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include wire "$@"

#!/usr/bin/env bash
# two_hosts.sh PROGRAM [RATE]: runs two ranks of a program over TCP, in two network namespaces that a
# veth pair connects. RATE, such as 1gbit, limits its bandwidth.
# Needs root, iproute2 and Open MPI.
set -euo pipefail

temp_directory=$(mktemp -d)
name=ffwd-$$
trap 'ip netns delete "$name-1"; ip netns delete "$name-2"; rm -r "$temp_directory"' EXIT
for host in 1 2; do ip netns add "$name-$host"; done
ip link add veth0 netns "$name-1" type veth peer name veth0 netns "$name-2"
for host in 1 2; do
  ip -n "$name-$host" address add "192.0.2.$host/24" dev veth0
  ip -n "$name-$host" link set veth0 up
  ip -n "$name-$host" link set lo up
  [[ -z ${2:-} ]] || tc -n "$name-$host" qdisc add dev veth0 root tbf rate "$2" burst 256kb latency 20ms
done

# Open MPI calls this in place of ssh. A distinct hostname makes it treat the second namespace as a remote host.
cat >"$temp_directory/enter" <<END
#!/bin/sh
shift
exec ip netns exec $name-2 unshare --uts sh -c "hostname second; \$*"
END
chmod +x "$temp_directory/enter"
ip netns exec "$name-1" mpiexec --allow-run-as-root --host 192.0.2.1,192.0.2.2 -n 2 --bind-to none \
  --mca plm_rsh_agent "$temp_directory/enter" --mca pml ob1 --mca btl tcp,self \
  --mca btl_tcp_if_include veth0 --mca oob_tcp_if_include veth0 "$1"

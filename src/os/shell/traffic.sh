# shellcheck shell=sh
# Traffic to the other nodes leaves through class c4a0:2, and all else passes unshaped.

# devices_to PEER...
devices_to() {
  printf 'route get %s\n' "$@" | ip -o -force -batch - 2>/dev/null | sed -n 's/.* dev \([^ ]*\).*/\1/p' | sort -u
}

# can_shape QDISC PEER...: tries it in a network namespace that ends with the command.
can_shape() {
  need iproute2 tc
  printf '%s\n' "qdisc add dev lo root handle 1: htb" "class add dev lo parent 1: classid 1:1 htb rate 1mbit" \
    "qdisc add dev lo parent 1:1 $1" "filter add dev lo parent 1: protocol ip u32 match ip dport 9 0xffff flowid 1:1" |
    unshare -n tc -batch - 2>/dev/null ||
    fail "the kernel has no $1 under htb and u32, or this user may not use them; use virtual machines, or load the modules"
  shift
  for device in $(devices_to "$@"); do
    case $(tc qdisc show dev "$device" root) in
      '' | *' 0: root'* | *' c4a0: root'*) ;;
      *) fail "$device has a queueing discipline of your own, which chaos will not replace" ;;
    esac
  done
}

# shape ID rate|netem ARGUMENTS SSH-PORT PEER...
shape() {
  id=$1 kind=$2 arguments=$3
  shift 3
  on_undo "$id" "rm -f $ROOT/run/fault-$id.$kind; reshape $*"
  echo "$arguments" >"$ROOT/run/fault-$id.$kind"
  reshape "$@"
  # What happened to the queues before it began is no concern of this fault.
  rm -f "$ROOT/run/fault-$id.spoiled"
}

# reshape SSH-PORT PEER...: builds the queues anew, with the lowest rate and the newest netem in force.
reshape() {
  port=$1
  shift
  # Building them anew would hide a change from the faults that have suffered it.
  notice_changed_queues "$@"
  rate=$(in_force rate | sort -n | head -n 1)
  netem=$(in_force netem | tail -n 1)
  for device in $(devices_to "$@"); do
    case $(tc qdisc show dev "$device" root) in *' c4a0: root'*) tc qdisc del dev "$device" root ;; esac
    [ -n "$rate$netem" ] || continue
    filter="filter add dev $device parent c4a0: protocol"
    {
      echo "qdisc add dev $device root handle c4a0: htb"
      echo "class add dev $device parent c4a0: classid c4a0:1 htb rate 100gbit quantum 60000"
      echo "class add dev $device parent c4a0: classid c4a0:2 htb rate ${rate:-12500000000}bps quantum 60000"
      [ -z "$netem" ] || echo "qdisc add dev $device parent c4a0:2 netem limit 100000 $netem"
      for end in sport dport; do
        echo "$filter ip prio 1 u32 match ip $end $port 0xffff flowid c4a0:1"
        echo "$filter ipv6 prio 3 u32 match ip6 $end $port 0xffff flowid c4a0:1"
      done
      for peer; do
        case $peer in
          *:*) echo "$filter ipv6 prio 4 u32 match ip6 dst $peer/128 flowid c4a0:2" ;;
          *) echo "$filter ip prio 2 u32 match ip dst $peer/32 flowid c4a0:2" ;;
        esac
      done
    } | tc -batch -
  done
  if [ -n "$rate$netem" ]; then queues "$@" >"$ROOT/run/queues"; else rm -f "$ROOT/run/queues"; fi
}

# queues PEER...: prints how the traffic to them is shaped, without the numbers that change by themselves.
queues() {
  for device in $(devices_to "$@"); do
    printf '%s\n' "qdisc show dev $device" "class show dev $device" "filter show dev $device parent c4a0:"
  done | tc -force -batch - 2>&1 | grep c4a0 | sed -E 's/ (refcnt|direct_packets_stat) [0-9]+//g'
}

# notice_changed_queues PEER...
notice_changed_queues() {
  [ -e "$ROOT/run/queues" ] && [ "$(queues "$@")" != "$(cat "$ROOT/run/queues")" ] || return 0
  for shaping in rate netem; do spoil $shaping "its queueing discipline has been changed or removed"; done
}

# check_queues ID PEER...: fails unless the queues have stayed as they were built.
check_queues() {
  lock
  id=$1
  shift
  notice_changed_queues "$@"
  check_unspoiled "$id"
}

# shaped PEER: sends it a little, and prints how many packets the shaped class has taken.
shaped() {
  spray "$1" 20
  tc -s class show dev "$(devices_to "$1")" classid c4a0:2 |
    awk '$1 == "Sent" { n += $4 } $1 == "backlog" { n += $3 } END { print n + 0 }'
}

# round_trip ADDRESS PORT: prints the seconds until a connection is accepted or refused.
round_trip() {
  # shellcheck disable=SC2016 # For the inner shell.
  timeout 30 bash --norc -c 'TIMEFORMAT=%3R; time { true <"/dev/tcp/$0/$1" || :; } 2>/dev/null' "$1" "$2" 2>&1 ||
    fail "$1 does not answer"
}

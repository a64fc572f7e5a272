# shellcheck shell=sh
# All rules live in one chain, CHAOS, and carry their fault's number. It filters what the node receives
# (INPUT) and what it passes on, as to a server in a container (FORWARD).

# can_filter TOOL MATCH: tries such a rule without committing it.
can_filter() {
  need iptables "$1" "$1-restore"
  "$1" -w -S INPUT >/dev/null || fail "$1 does not work; it needs root, or \`sudo: true\`"
  printf '*filter\n-A INPUT %s -m comment --comment chaos -j DROP\nCOMMIT\n' "$2" | "$1-restore" -w --noflush --test ||
    fail "the kernel lacks a module of $1; use virtual machines, or load it"
}

# drop_from TOOL ID SSH-PORT MATCH ADDRESS...
drop_from() {
  tool=$1 id=$2 port=$3 match=$4
  shift 4
  [ $# -gt 0 ] || return 0
  lock
  rules=$("$tool" -w -S)
  on_undo "$id" "forget_rules $tool $id"
  # Moving the chain back to the top would hide a leak from the faults that have suffered it.
  [ -z "$(in_force "$tool")" ] || spoil "$tool" "$(find_leak "$tool")"
  echo $(($# + 2)) >"$ROOT/run/fault-$id.$tool"
  tag="-m comment --comment chaos-$id-"
  {
    echo '*filter'
    echo "$rules" | awk '
      $0 == "-N CHAOS" { chain = 1 }
      /^-A (INPUT|FORWARD) -j CHAOS$/ { $1 = "-D"; print }
      END { if (!chain) print "-N CHAOS" }'
    # First, or somebody's ACCEPT would come before it.
    echo '-I INPUT -j CHAOS'
    echo '-I FORWARD -j CHAOS'
    for address; do echo "-I CHAOS -s $address $match $tag -j DROP"; done
    echo "-I CHAOS -p tcp --dport $port $tag -j RETURN"
    echo "-I CHAOS -p tcp --sport $port $tag -j RETURN"
    echo COMMIT
  } | "$tool-restore" -w --noflush
}

# forget_rules TOOL ID: the chain goes with its last rule.
forget_rules() {
  rules=$("$1" -w -S)
  echo "$rules" | awk -v tag="chaos-$2-" '
    BEGIN { print "*filter" }
    $0 == "-N CHAOS" { chain = 1 }
    /^-A (INPUT|FORWARD) -j CHAOS$/ { jumps = jumps "-D " $2 " -j CHAOS\n" }
    $1 == "-A" && $2 == "CHAOS" { if (index($0, tag)) { $1 = "-D"; print } else kept = 1 }
    END {
      if (!kept && chain) print jumps "-X CHAOS"
      print "COMMIT"
    }' | "$1-restore" -w --noflush
}

# find_leak TOOL: says how packets have got past the chain, if they have. A rule that comes before
# ours does no harm until it has accepted a packet, by itself or in a chain that it jumps to.
find_leak() {
  "$1" -w -S -v | awk '
    function accepts(chain, i,    target, j) {
      target = targets[chain, i]
      if (!packets[chain, i]) return 0
      if (target ~ /^(ACCEPT|NFQUEUE)$/) return 1
      if (target in size) for (j = 1; j <= size[target]; j++) if (accepts(target, j)) return 1
      return 0
    }
    function leak(chain,    i) {
      for (i = 1; i <= size[chain]; i++) {
        if (chain == "CHAOS" && rules[chain, i] ~ /chaos-[0-9]+-/) continue
        if (targets[chain, i] == "CHAOS") return ""
        if (accepts(chain, i) || packets[chain, i] && rules[chain, i] ~ / -j RETURN| -g /)
          return "`" rules[chain, i] "` has let packets past the rules of chaos\n"
      }
      return chain == "CHAOS" ? "" : chain " no longer jumps to the chain CHAOS\n"
    }
    $1 == "-A" {
      n = ++size[$2]
      for (i = 3; i < NF; i++) {
        if ($i == "-c") packets[$2, n] = $(i + 1) + 0
        if ($i == "-j" || $i == "-g") targets[$2, n] = $(i + 1)
      }
      sub(/ -c [0-9]+ [0-9]+/, "")
      rules[$2, n] = $0
    }
    END { printf "%s", leak("INPUT") leak("FORWARD") leak("CHAOS") }' | head -n 1
}

# check_rules ID: fails unless all its rules are there, and nothing has got past them.
check_rules() {
  lock
  for tool in iptables ip6tables; do
    { read -r wanted <"$ROOT/run/fault-$1.$tool"; } 2>/dev/null || continue
    rules=$("$tool" -w -S)
    [ "$(echo "$rules" | grep -c "^-A CHAOS .*chaos-$1-")" = "$wanted" ] || fail "its rules are gone from $tool"
    spoil "$tool" "$(find_leak "$tool")"
  done
  check_unspoiled "$1"
}

# dropped ID: prints each IPv4 address whose packets its rules have dropped, and how many.
dropped() {
  iptables -w -nvxL CHAOS | awk -v tag="chaos-$1-" '$3 == "DROP" && index($0, tag) && $1 > 0 { print $8, $1 }'
}

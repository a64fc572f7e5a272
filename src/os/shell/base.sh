# shellcheck shell=sh
# The files of this folder are joined into one library, which every remote command can call.

ROOT=/opt/chaos
PATH=$ROOT/bin:$PATH:/usr/local/sbin:/usr/sbin:/sbin
export PATH LC_ALL=C

fail() {
  echo "$*" >&2
  exit 1
}

# need PACKAGE COMMAND...
need() {
  package=$1
  shift
  for program; do
    command -v "$program" >/dev/null || fail "\`$program\` is missing; install $package"
  done
}

# find_program NAME [FOLDER-PATTERN...]: the node's own copy, never an uploaded one. A folder that
# somebody has put on the PATH comes first. The system's own come last, because they may hold only a
# wrapper that picks another version than the newest of the patterns.
find_program() (
  name=$1
  shift
  # shellcheck disable=SC2048,SC2086 # The patterns are meant to expand.
  usual=$(for folder in $*; do [ ! -x "$folder/$name" ] || echo "$folder"; done | sort -V | tail -n 1)
  folders=$(echo "$PATH" | tr : '\n' | grep -vxF "$ROOT/bin")
  [ -z "$usual" ] || folders=$(echo "$folders" | grep -vxE '(/usr)?/s?bin/?' || :; echo "$usual")
  PATH=$(echo "$folders" | paste -s -d :)
  command -v "$name"
)

# listening PORT
listening() {
  grep -qs ":$(printf %04X "$1") [0-9A-F]*:0000 0A " /proc/net/tcp /proc/net/tcp6
}

# served_ports: prints the TCP ports that the node forwards with NAT, as Docker does for a container,
# and then those that it listens on, other than on loopback.
served_ports() {
  { iptables-save; nft -n list ruleset; } 2>/dev/null | grep -i tcp | grep -iE 'dnat|redirect' |
    grep -oE 'dports? (\{[^}]*|[0-9,]+)' | grep -oE '[0-9]+' || :
  cat /proc/net/tcp /proc/net/tcp6 2>/dev/null |
    awk '$4 == "0A" && $2 !~ /^......7F:|^0+01000000:/ { sub(/.*:/, "0x", $2); print $2 }' |
    while read -r port; do echo $((port)); done
}

# answering PORTS SECONDS ADDRESS...: prints "ADDRESS PORT" for each that accepts or refuses a connection.
# The time counts from when all attempts have begun, so that a slow node does not look cut off.
answering() {
  ports=$1 seconds=$2
  shift 2
  [ $# -gt 0 ] || return 0
  # shellcheck disable=SC2016 # For the inner shell, which has a process group of its own to end.
  setsid -w bash --norc -c '
    for address in "${@:2}"; do
      for port in $0; do { : <"/dev/tcp/$address/$port" && echo "/dev/tcp/$address/$port: open"; } & attempts+=" $!"; done
    done
    { sleep "$1"; kill 0; } &
    trap exit TERM
    wait $attempts; kill 0' "$ports" "$seconds" "$@" 2>&1 |
    sed -nE 's,.*/dev/tcp/([^/]*)/([0-9]+): (open|Connection refused).*,\1 \2,p'
}

# unreached PORT SECONDS ADDRESS...: prints those that do not answer.
unreached() {
  answers=$(answering "$@")
  shift 2
  for address; do echo "$answers" | grep -q "^$address " || echo "$address"; done
}

# spray ADDRESS COUNT: datagrams to the discard port, for a fault's counters to count.
spray() {
  # shellcheck disable=SC2016 # For the inner shell.
  bash --norc -c 'for ((i = 0; i < $1; i++)); do echo chaos >"/dev/udp/$0/9"; done' "$1" "$2" 2>/dev/null || :
}

# give_to_nobody FOLDER...: so that as_nobody can write there.
give_to_nobody() {
  [ "$(id -u)" != 0 ] || chown 65534:65534 "$@"
}

# as_nobody COMMAND...: for servers that refuse to run as root.
as_nobody() {
  if [ "$(id -u)" = 0 ]; then
    # shellcheck disable=SC2086 # Several words, which only the lab sets.
    setpriv --reuid=65534 --regid=65534 --clear-groups ${CHAOS_NOBODY_OPTIONS-} "$@"
  else
    "$@"
  fi
}

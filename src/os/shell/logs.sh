# shellcheck shell=sh
# Reading the servers' logs while they are being written.

# follow_logs PATTERN [NAME OFFSET]...: prints "NAME:LINE" for each line from the offset on that
# matches, until its own input closes. The interval matters only where tail cannot use inotify.
follow_logs() {
  # shellcheck disable=SC2016 # For the inner shell, which has a process group of its own to end.
  setsid -w sh -c 'pattern=$1
    while shift && [ $# -gt 0 ]; do
      tail -c "+$(($2 + 1))" -s 0.02 -F "$0/$1.log" 2>/dev/null | grep --line-buffered --label="$1" -aHE -e "$pattern" &
      shift
    done
    read -r _; trap "" TERM; kill 0' "$ROOT/log" "$@"
}

# log_sizes: prints "SIZE NAME" for each log.
log_sizes() {
  for log in "$ROOT"/log/*.log; do
    [ ! -f "$log" ] || echo "$(stat -Lc %s "$log") $(basename "$log" .log)"
  done
}

# log_excerpt NAME PATTERN FROM [TO]: prints TO, which by default is the log's size. Then, of the bytes
# in between, the first line that matches, after the lines that lead up to it; or if none does, the end.
log_excerpt() {
  log=$ROOT/log/$1.log from=$3
  to=${4:-$(stat -Lc %s "$log")}
  echo "$to"
  # The server may have emptied its log.
  [ "$from" -le "$to" ] || from=0
  if log_part | grep -aqE -e "$2"; then log_part | grep -aE -m 1 -B 20 -e "$2"; else log_part | tail -n 400; fi |
    cut -c 1-8000
}

log_part() {
  tail -c "+$((from + 1))" "$log" | head -c $((to - from))
}

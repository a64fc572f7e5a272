# shellcheck shell=sh
# Daemons without systemd. Each runs under a shell that leads its session and records its exit.
# A daemon whose name starts with a dot is a helper of chaos's own.

# identify PID: sets `identity` to what tells this process from a later one with its number.
identify() {
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  read -r boot </proc/sys/kernel/random/boot_id
  # shellcheck disable=SC2086 # Split into fields.
  set -- ${stat##*) }
  identity="${20} $boot"
  [ "$1" != Z ]
}

# alive NAME: sets `leader`.
alive() {
  { read -r leader recorded <"$ROOT/run/$1.pid"; } 2>/dev/null || return 1
  identify "$leader" && [ "$identity" = "$recorded" ]
}

# family PID: prints "pid state session" for its session and all their descendants.
family() {
  cat /proc/[0-9]*/stat 2>/dev/null | awk -v leader="$1" '
    { pid = $1; sub(/^.*\) /, ""); state[pid] = $1; parent[pid] = $2; session[pid] = $4; memory[pid] = $21 " " $22 }
    END {
      # A parent waits in vfork for the child that shares its memory, and so is stopped with it.
      for (pid in state)
        if (state[pid] == "T" && memory[parent[pid]] == memory[pid] && state[parent[pid]] == "D") state[parent[pid]] = "T"
      for (pid in state)
        for (up = pid; up in state && state[pid] != "Z"; up = parent[up])
          if (up == leader || session[up] == leader) { print pid, state[pid], session[pid]; break }
    }'
}

# signal_family PID SIGNAL: to its process group as well, which nobody can outrun by forking.
signal_family() {
  # shellcheck disable=SC2046 # One word a process.
  kill -s "$2" -- "-$1" $(family "$1" | cut -d ' ' -f 1) 2>/dev/null || :
}

# start_daemon NAME COMMAND: it starts frozen if a fault has paused it.
start_daemon() {
  lock
  ! alive "$1" || return 0
  rm -f "$ROOT/run/$1.exit"
  cd "$ROOT" || return
  # It tells its number once it has let go of our lock and output. Frozen sooner, it would keep them.
  # And no `&`, under which it would ignore SIGINT and SIGQUIT.
  # shellcheck disable=SC2016 # For the inner shell.
  leader=$(TZ=UTC setsid -f sh -c 'echo $$; exec >&2; . "$0/lib.sh"; (eval "$2"); echo $? >"$0/run/$1.exit"; kill -s KILL 0' \
    "$ROOT" "$1" "$2" </dev/null 2>>"$ROOT/log/$1.log" 8>&-) || :
  [ -n "$leader" ] || fail "cannot start $1; see $ROOT/log/$1.log"
  identify "$leader" || :
  echo "$leader $identity" >"$ROOT/run/$1.pid"
  ! is_held_paused "$1" || freeze "$1"
}

# pause_daemons ID NAME...
pause_daemons() {
  id=$1
  shift
  for name; do
    on_undo "$id" "rm -f $ROOT/run/fault-$id.paused-$name; resume_daemon $name"
    touch "$ROOT/run/fault-$id.paused-$name"
    freeze "$name"
  done
}

# freeze NAME: twice, for a child that was forked during the first.
freeze() {
  alive "$1" || return 0
  signal_family "$leader" STOP
  signal_family "$leader" STOP
}

is_held_paused() {
  set -- "$ROOT"/run/fault-*.paused-"$1"
  [ -e "$1" ]
}

# resume_daemon NAME: unless another fault has paused it too.
resume_daemon() {
  is_held_paused "$1" || ! alive "$1" || signal_family "$leader" CONT
}

# condition NAME [PORT]: prints paused, running, gone, or forced if it would not stop by itself.
condition() {
  if ! alive "$1"; then
    # The server may have escaped from the command that started it.
    if [ -n "${2-}" ] && listening "$2"; then
      echo running
    else
      grep -sx forced "$ROOT/run/$1.exit" || echo gone
    fi
  elif family "$leader" | grep -qv ' [Tt] '; then
    # A process that is waiting for the disk takes its signal late, and may fork first.
    lock
    ! is_held_paused "$1" || freeze "$1"
    echo running
  else
    echo paused
  fi
}

# check_frozen NAME...: fails if one has been resumed. A process that waits for the disk is not running either.
check_frozen() {
  for name; do
    ! alive "$name" || ! family "$leader" | grep -qv ' [TtD] ' || fail "$name is running"
  done
}

# lingers PID: its files stay open until its last thread has gone.
lingers() {
  identify "$1" && return
  set -- "/proc/$1/task"/*
  [ $# -gt 1 ]
}

# kill_daemons NAME...: pauses them all first, so that none sees another die.
kill_daemons() {
  lock
  doomed=
  for name; do
    alive "$name" || continue
    signal_family "$leader" STOP
    doomed="$doomed $(family "$leader" | cut -d ' ' -f 1)"
  done
  # shellcheck disable=SC2086 # One word a process.
  kill -s KILL $doomed 2>/dev/null || :
  for pid in $doomed; do
    while lingers "$pid"; do sleep 0.02; done
  done
  for name; do rm -f "$ROOT/run/$name.pid"; done
}

# stop_daemon NAME SIGNAL SECONDS: kills it if it has not stopped by then.
stop_daemon() {
  alive "$1" || return 0
  # So that none forks between being listed and being told. The leader stays frozen: if it saw a
  # wrapper script end, it would kill a server that is still stopping.
  signal_family "$leader" STOP
  family "$leader" | while read -r pid _ session; do
    [ "$pid" != "$leader" ] || continue
    [ "$session" != "$leader" ] || kill -s "$2" "$pid" 2>/dev/null || :
    kill -s CONT "$pid" 2>/dev/null || :
  done
  IFS=. read -r began _ </proc/uptime
  while family "$leader" | grep -qv "^$leader "; do
    IFS=. read -r now _ </proc/uptime
    if [ $((now - began)) -gt "$3" ]; then
      lock
      echo forced >"$ROOT/run/$1.exit"
      echo "chaos: killed, because it had not stopped after $3 s" >>"$ROOT/log/$1.log"
      break
    fi
    sleep 0.2
  done
  kill_daemons "$1"
}

kill_all_daemons() {
  set --
  for file in "$ROOT"/run/*.pid; do
    [ ! -e "$file" ] || set -- "$@" "$(basename "$file" .pid)"
  done
  kill_daemons "$@"
}

# poll_daemon NAME [PORT]: prints up, starting or exited:STATUS:LOG-SIZE, and its name.
poll_daemon() {
  if ! alive "$1"; then
    echo "exited:$(cat "$ROOT/run/$1.exit" 2>/dev/null):$(stat -Lc %s "$ROOT/log/$1.log" 2>/dev/null) $1"
  elif [ -z "${2-}" ] || listening "$2"; then
    echo "up $1"
  else
    echo "starting $1"
  fi
}

# taken_ports PORT...: prints those in use, unless by what an earlier run left, which will be removed.
taken_ports() {
  for file in "$ROOT"/run/*.pid; do
    ! alive "$(basename "$file" .pid)" || return 0
  done
  for port; do
    ! listening "$port" || echo "$port"
  done
}

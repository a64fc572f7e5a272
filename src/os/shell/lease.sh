# shellcheck shell=sh
# One run at a time holds a node. Each fault stores its undo before it acts, and when the run
# falls silent for a whole lease, the node's watchdog runs them, again and again until they work.

# lock: whatever changes the node calls this first, and has the node to itself until its command ends.
# So an undo never overtakes its fault, and a dead run's last command never meets the next run.
lock() {
  [ -z "${has_lock-}" ] || return 0
  exec 8>>"$ROOT/run/lock"
  flock -w 50 8 || fail "an earlier command of chaos hangs, and holds $ROOT/run/lock"
  has_lock=1
  [ -z "${token-}" ] || owned_by "$token"
  # Or a command that waits for a stalled disk would keep out the undo of that very fault.
  thaw_disk
}

# claim TOKEN WHO SECONDS, with this library as input: prints nothing, or the holder's pulse and name.
claim() {
  library=$(cat)
  umask 022
  mkdir -p "$ROOT/bin" "$ROOT/log" "$ROOT/run" "$ROOT/undo"
  lock
  if alive .lease && [ ! -e "$ROOT/run/expired" ]; then
    echo "$(cat "$ROOT/run/pulse") $(cat "$ROOT/run/who")"
    return
  fi
  # A watchdog that is still trying to undo a fault hands that over to the new holder.
  kill_daemons .lease
  echo "$1" >"$ROOT/run/owner"
  echo "$2" >"$ROOT/run/who"
  echo 0 >"$ROOT/run/pulse"
  printf '%s\n' "$library" >"$ROOT/lib.sh"
  rm -f "$ROOT/run/expired"
  start_daemon .lease "watch_pulse $3"
}

# owned_by TOKEN: keeps a run that has lost the node from touching the next one's.
owned_by() {
  read -r token <"$ROOT/run/owner" || :
  [ "$token" = "$1" ] || fail "another run has taken this node"
  umask 022
}

# pulse: prints renewed or expired. It starts no process, so a busy node still answers.
pulse() {
  owned_by "$token"
  if alive .lease && [ ! -e "$ROOT/run/expired" ]; then
    # In place, so that it works on a full disk.
    uptime_now 1<>"$ROOT/run/pulse"
    echo renewed
  else
    echo expired
  fi
}

uptime_now() {
  read -r up _ </proc/uptime
  echo "$up"
}

# watch_pulse SECONDS: counts sleeps, because the clock may be one of the faults.
watch_pulse() {
  last='' silent=0
  while [ $silent -lt "$1" ] && [ ! -e "$ROOT/run/expired" ]; do
    sleep 1
    read -r now <"$ROOT/run/pulse" || :
    if [ "$now" = "$last" ]; then silent=$((silent + 1)); else silent=0 last=$now; fi
  done
  touch "$ROOT/run/expired"
  keep_undoing
}

# keep_undoing: takes the lock for one undo at a time, so that the next run can claim the node in between.
keep_undoing() {
  until pending=$(lock && pending_undos) && [ -z "$pending" ]; do
    for id in $pending; do (undo "$id"); done 2>"$ROOT/log/.undo.log"
    [ -z "$(pending_undos)" ] || sleep 1
  done
}

# release: ends the lease. If an undo has failed, the watchdog stays to try it again.
release() {
  lock
  if [ -z "$(pending_undos)" ]; then
    kill_daemons .lease
  else
    touch "$ROOT/run/expired"
    start_daemon .lease keep_undoing
  fi
}

# on_undo ID SCRIPT
on_undo() {
  lock
  [ ! -e "$ROOT/run/expired" ] || fail "the lease has lapsed, so nobody would undo this fault"
  printf '%s\n' "$2" >>"$ROOT/undo/$1"
}

# undo ID: the script stays until it has worked.
undo() {
  [ -e "$ROOT/undo/$1" ] || return 0
  lock
  [ -e "$ROOT/undo/$1" ] || return 0
  # shellcheck disable=SC2016 # For the inner shell.
  if ! timeout 45 sh -ec 'has_lock=1; . "$0/lib.sh"; . "$0/undo/$1"' "$ROOT" "$1" 8>&-; then
    echo "$ROOT/undo/$1 failed, and the node goes on trying it; if it cannot work, do by hand what it says, and remove it" >&2
    return 1
  fi
  rm -f "$ROOT/undo/$1" "$ROOT/run/fault-$1".*
}

# pending_undos: prints the faults' numbers, the newest first.
pending_undos() {
  find "$ROOT/undo" -type f | sed 's|.*/||' | sort -rn
}

undo_all() {
  lock
  failed=0
  for id in $(pending_undos); do
    undo "$id" || failed=1
  done
  return $failed
}

# in_force KIND: prints what each fault has written to its file fault-ID.KIND, the newest last.
in_force() {
  printf '%s\n' "$ROOT"/run/fault-*."$1" | sort -V | while read -r file; do
    [ ! -e "$file" ] || cat "$file"
  done
}

# is_newest ID KIND: whether no later fault of that kind is in force.
is_newest() {
  [ "$(printf '%s\n' "$ROOT"/run/fault-*."$2" | sort -V | tail -n 1)" = "$ROOT/run/fault-$1.$2" ]
}

# spoil KIND REASON: unless the reason is empty, notes that the faults of that kind have not lasted.
spoil() {
  for mark in "$ROOT"/run/fault-*."$1"; do
    [ -z "$2" ] || [ ! -e "$mark" ] || echo "$2" >"${mark%.*}.spoiled"
  done
}

# check_unspoiled ID
check_unspoiled() {
  [ ! -e "$ROOT/run/fault-$1.spoiled" ] || fail "$(cat "$ROOT/run/fault-$1.spoiled")"
}

# wipe: leaves only the uploaded programs and the lease's files.
wipe() {
  undone=0
  undo_all || undone=1
  kill_all_daemons
  drop_disk
  rm -rf "$ROOT/data" "$ROOT/conf" "$ROOT"/log/*
  return $undone
}

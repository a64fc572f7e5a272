# shellcheck shell=sh
# For disk faults the data lives on a file system of its own, in a sparse file.

# free_kib: on the file system that holds, or will hold, our folder.
free_kib() {
  folder=$ROOT
  [ -d "$folder" ] || folder=$(dirname "$folder")
  df -Pk "$folder" | awk 'NR == 2 { print $4 }'
}

can_own_disk() {
  need e2fsprogs mkfs.ext4
  need mount losetup
  if [ "$(id -u)" != 0 ] || [ ! -w /dev/loop-control ]; then
    fail "it cannot mount a loop device; that needs root, so run a lab with sudo"
  fi
}

# make_disk BYTES
make_disk() {
  lock
  [ "$(free_kib)" -gt $(($1 / 1024)) ] || fail "$ROOT has less room than \`disk-size\`; lower that, or free some"
  truncate -s "$1" "$ROOT/disk.img"
  mkfs.ext4 -qF -m 0 -E nodiscard,assume_storage_prezeroed=1 "$ROOT/disk.img" 2>/dev/null ||
    mkfs.ext4 -qF -m 0 "$ROOT/disk.img"
  mount_disk
  rmdir "$ROOT/data/lost+found"
}

# mount_disk: an undo may come late, when the disk has been wiped.
mount_disk() {
  [ -e "$ROOT/disk.img" ] || return 0
  mountpoint -q "$ROOT/data" || mount -o loop,noinit_itable "$ROOT/disk.img" "$ROOT/data"
}

drop_disk() {
  [ -e "$ROOT/disk.img" ] || return 0
  ! mountpoint -q "$ROOT/data" || umount "$ROOT/data" || umount -l "$ROOT/data"
  rm "$ROOT/disk.img"
}

has_own_disk() {
  [ -e "$ROOT/disk.img" ] && mountpoint -q "$ROOT/data"
}

on_own_disk() {
  has_own_disk || fail "the data is not on a disk of its own"
}

# patiently COMMAND...: tries it for ten seconds.
patiently() {
  tries=100
  while [ $((tries -= 1)) -gt 0 ]; do
    ! "$@" 2>/dev/null || return 0
    sleep 0.1
  done
  "$@"
}

is_disk_detached() {
  [ -z "$(losetup -j "$ROOT/disk.img")" ] || { echo "something else still has the data's disk open" >&2 && false; }
}

# cut_power ID: shuts the file system down at once, and mounts what had reached the disk.
cut_power() {
  on_own_disk
  on_undo "$1" mount_disk
  canary=$ROOT/data/.unsynced-$1
  # The ioctl is EXT4_IOC_SHUTDOWN, with EXT4_GOING_FLAGS_NOLOGFLUSH.
  written=$(perl -e 'open(my $disk, "<", $ARGV[0]) or die $!; my $canary;
    print "yes" if open($canary, ">", $ARGV[1]) and syswrite($canary, "unsynced");
    ioctl($disk, 0x8004587D, my $how = pack("L", 2)) or die "cannot shut the file system down: $!\n"' "$ROOT/data" "$canary")
  patiently umount "$ROOT/data"
  # Until then, a mount would bring back the dead file system with its cache.
  patiently is_disk_detached
  mount_disk
  if [ -n "$written" ]; then
    grep -qs unsynced "$canary" || echo "a write that was not synced is gone" >"$ROOT/run/fault-$1.proof"
  elif [ -n "$(in_force full)" ]; then
    echo "shut down and mounted again, too full for a test write" >"$ROOT/run/fault-$1.proof"
  fi
  rm -f "$canary"
}

FILLER=$ROOT/data/.filler

# fill_disk ID
fill_disk() {
  on_own_disk
  on_undo "$1" "rm -f $ROOT/run/fault-$1.full; free_disk"
  echo full >"$ROOT/run/fault-$1.full"
  # Twice, because syncing frees what was reserved. Synced, it also outlasts a power loss.
  for _ in 1 2; do
    free=$(df -PB1 "$ROOT/data" | awk 'NR == 2 { print $4 }')
    fallocate -o "$(stat -c %s "$FILLER" 2>/dev/null || echo 0)" -l "$free" "$FILLER" 2>/dev/null || :
    refusal=$({ cat /dev/zero >>"$FILLER"; } 2>&1) || :
    sync "$FILLER" 2>/dev/null || :
  done
  stat -c %s "$FILLER" >"$ROOT/run/fault-$1.full" 2>/dev/null || echo 0 >"$ROOT/run/fault-$1.full"
  case $refusal in *'No space'*) echo "a write fails for lack of space" >"$ROOT/run/fault-$1.proof" ;; esac
}

# check_full ID: a database may make room by removing its own files, so only the filler is looked at.
check_full() {
  [ "$(stat -c %s "$FILLER" 2>/dev/null || echo 0)" -ge "$(cat "$ROOT/run/fault-$1.full")" ] ||
    fail "the file that filled the disk has been cut or removed"
}

# free_disk: unless another fault keeps it full.
free_disk() {
  [ -z "$(in_force full)" ] && [ -e "$FILLER" ] || return 0
  rm "$FILLER"
  sync "$ROOT/data"
}

# slow_disk ID TENTHS-OF-A-SECOND
slow_disk() {
  on_own_disk
  on_undo "$1" "rm -f $ROOT/run/fault-$1.slow; restall"
  echo "$2" >"$ROOT/run/fault-$1.slow"
  restall
}

# restall: starts the helper anew, with the longest delay in force.
restall() {
  kill_daemons .stall
  tenths=$(in_force slow | sort -n | tail -n 1)
  [ -z "$tenths" ] || start_daemon .stall "stall_disk $tenths"
}

# stall_disk TENTHS-OF-A-SECOND: keeps the file system frozen for that long, lets the waiting writes
# through, and begins again. Taking the lock thaws it, so it looks ten times a second.
stall_disk() {
  while :; do
    left=$1
    while [ $((left -= 1)) -ge 0 ]; do
      [ -e "$ROOT/run/frozen" ] || (freeze_disk)
      sleep 0.1
    done
    (lock)
    sleep 0.02
  done
}

# freeze_disk: on a plain folder, fsfreeze would stop the node's own file system.
freeze_disk() {
  lock
  has_own_disk && touch "$ROOT/run/frozen" && fsfreeze -f "$ROOT/data"
}

thaw_disk() {
  [ -e "$ROOT/run/frozen" ] || return 0
  ! has_own_disk || fsfreeze -u "$ROOT/data" 2>/dev/null || :
  rm "$ROOT/run/frozen"
}

# check_stalled: fails unless a write, begun now, is kept waiting. This one needs no room on the disk.
check_stalled() {
  touch -c "$ROOT/data" >/dev/null 2>&1 &
  for _ in 1 2; do
    sleep 0.03
    grep -qs '^State:.D' "/proc/$!/status" || fail "a write did not have to wait"
  done
}

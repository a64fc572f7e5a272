# shellcheck shell=sh
# Damage to one file of the data. The files fault-ID.* keep what is needed to mend it.

# draw BELOW: sets `drawn` to the next number of the sequence that `seed` starts.
draw() {
  seed=$((seed * 48271 % 2147483647))
  drawn=$((seed * 48271 % 2147483647 * 2147483647 + seed))
  drawn=$((drawn % $1))
}

# choose_file PATTERN [FIND-TEST...]: sets `file`, or fails if none matches. Dot-files are chaos's own.
choose_file() {
  pattern=$1
  shift
  files=$(find "$ROOT/data" -type f -size +15c ! -name '.*' \( -path "$ROOT/data/$pattern" -o -name "$pattern" \) "$@" | sort)
  [ -n "$files" ] || return 1
  draw "$(printf '%s\n' "$files" | wc -l)"
  file=$(printf '%s\n' "$files" | sed -n "$((drawn + 1))p")
}

# choose_place OTHER: sets `place` to a random offset at which `file` differs from OTHER, or fails if
# there is none. Against /dev/zero, this avoids the empty end of a preallocated log.
choose_place() {
  end=$(stat -c %s "$file")
  while [ "$end" -gt 0 ]; do
    draw "$end"
    ahead=$(cmp -l -i "$drawn" -n $((end - drawn)) "$file" "$1" 2>/dev/null | awk '{ print $1; exit }')
    [ -z "$ahead" ] || { place=$((drawn + ahead - 1)) && return; }
    end=$drawn
  done
  return 1
}

# read_bytes FILE OFFSET COUNT
read_bytes() {
  dd if="$1" bs=64k iflag=skip_bytes,count_bytes skip="$2" count="$3" status=none
}

# write_bytes FILE OFFSET: from its input.
write_bytes() {
  dd of="$1" bs=64k oflag=seek_bytes seek="$2" conv=notrunc,fsync status=none
}

# copy_busy_file ID PATTERN SEED: copies a file that the database is writing, and lets it write some more.
copy_busy_file() {
  saved=$ROOT/run/fault-$1 seed=$3
  (on_undo "$1" :)
  touch "$saved.began"
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    sleep 0.5
    choose_file "$2" -newer "$saved.began" || continue
    cp --sparse=always "$file" "$saved.copy" 2>/dev/null || continue
    sleep 0.5
    if [ ! -e "$file" ] || cmp -s "$file" "$saved.copy"; then continue; fi
    printf '%s\n' "$file" >"$saved.file"
    return
  done
  fail "the database writes to no file that matches $2, so there is no older chunk to put back"
}

# corrupt ID PATTERN SEED overwrite|bit-flip|truncate|old-chunk: the last needs copy_busy_file first.
corrupt() {
  lock
  saved=$ROOT/run/fault-$1 seed=$3
  if [ "$4" = old-chunk ]; then
    file=$(cat "$saved.file")
    # Where the file has grown since, its old contents are zeros.
    truncate -r "$file" "$saved.copy"
    choose_place "$saved.copy" || fail "$file has not changed since it was copied"
  else
    choose_file "$2" || fail "no file in the data matches $2"
    printf '%s\n' "$file" >"$saved.file"
    choose_place /dev/zero || { draw "$(stat -c %s "$file")" && place=$drawn; }
  fi
  size=$(stat -c %s "$file")
  # `new` takes the place of `old`, at the offset `start`. A flipped bit keeps its neighbours, by
  # which `mend` can tell it from a later write of the database.
  start=$((place < size - 16 ? place : size - 16)) count=16
  case $4 in
    overwrite)
      printf 'chaos wrote this' >"$saved.new"
      proof="16 bytes at $start"
      ;;
    bit-flip)
      draw 8
      byte=$(read_bytes "$file" "$place" 1 | od -An -tu1)
      read_bytes "$file" "$start" 16 >"$saved.new"
      printf %b "\\0$(printf %o $((byte ^ (1 << drawn))))" | write_bytes "$saved.new" $((place - start))
      proof="bit $drawn of byte $place"
      ;;
    old-chunk)
      start=$((place / 4096 * 4096)) count=4096
      read_bytes "$saved.copy" "$start" $count >"$saved.new"
      proof="an older copy of the $(stat -c %s "$saved.new") bytes at $start"
      ;;
    truncate)
      start=$place count=$((size - place))
      proof="the last $count bytes, from $start,"
      ;;
  esac
  read_bytes "$file" "$start" "$count" >"$saved.old"
  on_undo "$1" "mend $1 $start"
  if [ -e "$saved.new" ]; then write_bytes "$file" "$start" <"$saved.new"; else truncate -s "$start" "$file"; fi
  read_bytes "$file" "$start" "$count" | cmp -s - "$saved.old" ||
    printf '%s\n' "$proof of ${file#"$ROOT/data/"}" >"$saved.proof"
}

# mend ID OFFSET: only if the database has not written there since.
mend() {
  saved=$ROOT/run/fault-$1
  file=$(cat "$saved.file")
  [ -f "$file" ] && [ -e "$saved.old" ] || return 0
  if [ -e "$saved.new" ]; then
    read_bytes "$file" "$2" "$(stat -c %s "$saved.new")" | cmp -s - "$saved.new" || return 0
  else
    [ "$(stat -c %s "$file")" = "$2" ] || return 0
  fi
  write_bytes "$file" "$2" <"$saved.old"
}

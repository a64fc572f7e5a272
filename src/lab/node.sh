#!/bin/bash
# Process 1 of a lab node: node.sh NAME ADDRESS LAB-FOLDER ITS-PATH [SHARED...]. When its standard input
# closes it ends, and the kernel takes the node's processes, mounts and links with it.
set -eu
name=$1 address=$2 lab=$3 path=$4
shift 4
cd /

# The node sees this machine's programs, and can change none of its files.
findmnt --real -rn -O rw -o TARGET | while read -r target; do
  target=$(printf %b "$target")
  [ ! -r "$target" ] || mount -n -o remount,bind,ro "$target"
done
mount -n --bind -o ro /proc/sys /proc/sys
mount -n -t sysfs -o ro sysfs /sys 2>/dev/null || :

# The node gets folders of its own for these. Descriptors keep in reach what it still needs of them.
exec 3<"$lab" 4</opt 5</tmp 6</var/tmp 7</dev/shm
for folder in /run /tmp /var/tmp /dev/shm; do mount -n -t tmpfs tmpfs $folder; done
mount -n -t tmpfs -o mode=755,size=100% tmpfs /opt
mkdir -m 755 /run/sshd /run/home /run/lab
cp /proc/self/fd/3/{host_key,key.pub,passwd,group,hosts,nsswitch.conf} /run/lab
for shared; do
  case $shared in
    /opt/*) source=/proc/self/fd/4 ;;
    /tmp/*) source=/proc/self/fd/5 ;;
    /var/tmp/*) source=/proc/self/fd/6 ;;
    /dev/shm/*) source=/proc/self/fd/7 ;;
  esac
  source+=/${shared##*/}
  if [ -d "$source" ]; then mkdir "$shared"; elif [ -f "$source" ]; then touch "$shared"; else continue; fi
  mount -n --no-canonicalize --rbind "$source" "$shared"
  mount -n -o remount,bind,ro "$shared"
done
exec 3<&- 4<&- 5<&- 6<&- 7<&-
chmod go+r /run/lab/{passwd,group,hosts,nsswitch.conf}
for file in passwd group hosts nsswitch.conf; do mount -n --bind /run/lab/$file /etc/$file; done
mount -n -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
mount -n --bind /dev/pts/ptmx /dev/ptmx
hostname "$name"
# Without root the node's one user may already do all that can be done, and the real sudo cannot work.
if [ "$EUID" != 0 ]; then
  # shellcheck disable=SC2016 # For that script.
  printf '#!/bin/sh\n[ "$1" != -n ] || shift\nexec "$@"\n' | install -D /dev/stdin /run/lab/bin/sudo
fi
# A server that will not run as root must still get to its programs, in a folder as closed as /root.
nobody='--securebits +no_setuid_fixup --inh-caps +dac_read_search --ambient-caps +dac_read_search'
# shellcheck disable=SC2086 # Several words.
setpriv $nobody true 2>/dev/null || nobody=

echo "waiting for a link"
read -r
# All namespaces share the machine's 1024 learned ARP entries, which 33 nodes would use up. Fixed ones are free.
subnet=${address%.*}
{
  echo "link set lo up"
  echo "address add $address/24 dev eth0"
  printf "link set eth0 address 02:77:00:00:00:%02x up\n" "${address##*.}"
  for host in {1..254}; do printf "neighbour add %s lladdr 02:77:00:00:00:%02x dev eth0\n" "$subnet.$host" "$host"; done
} | ip -batch -

path=${path//\\/\\\\}
cat >/run/lab/sshd_config <<END
HostKey /run/lab/host_key
AuthorizedKeysFile /run/lab/key.pub
PasswordAuthentication no
PidFile none
StrictModes no
UsePAM no
LogLevel error
SetEnv "PATH=/run/lab/bin:${path//\"/\\\"}" "CHAOS_NOBODY_OPTIONS=$nobody"
Subsystem sftp internal-sftp
END

"$(command -v sshd)" -t -f /run/lab/sshd_config
# Nobody reads these pipes from here on.
exec >/dev/null 2>&1

sshd=
while :; do
  if ! kill -0 "$sshd" 2>/dev/null; then
    # The clock and the kernel are this machine's, so nobody in the node may change them.
    setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-sys_boot --inh-caps -sys_time,-sys_module,-sys_rawio,-sys_boot \
      "$(command -v sshd)" -De -f /run/lab/sshd_config </dev/null &
    sshd=$!
  fi
  read -rt 0.5 || [ $? -gt 128 ] || break
done

# Nothing can kill a process that waits for a frozen file system, so `slow-disk` must be undone first.
while mountpoint -q /opt/chaos/data; do
  kill -s KILL -1 && has_others=1 || has_others=
  fsfreeze -u /opt/chaos/data || :
  [ -n "$has_others" ] || break
  sleep 0.05
done

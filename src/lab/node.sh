#!/bin/bash
# Process 1 of a lab node: node.sh NAME ADDRESS LAB-FOLDER. When its standard input closes it ends,
# and the kernel takes the node's processes, mounts and links with it.
set -eu
name=$1 address=$2 lab=$3
cd /

# The node sees this machine's programs, and can change none of its files.
findmnt --real -rn -O rw -o TARGET | while read -r target; do
  target=$(printf %b "$target")
  [ ! -r "$target" ] || mount -n -o remount,bind,ro "$target"
done
mount -n --bind -o ro /proc/sys /proc/sys
mount -n -t sysfs -o ro sysfs /sys 2>/dev/null || :

exec 3<"$lab"
for folder in /run /tmp /var/tmp /dev/shm; do mount -n -t tmpfs tmpfs $folder; done
mount -n -t tmpfs -o mode=755,size=100% tmpfs /opt
mkdir -m 755 /run/sshd /run/home /run/lab
cp /proc/self/fd/3/{host_key,key.pub,passwd,group,hosts,nsswitch.conf} /run/lab
exec 3<&-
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

cat >/run/lab/sshd_config <<END
HostKey /run/lab/host_key
AuthorizedKeysFile /run/lab/key.pub
PasswordAuthentication no
PidFile none
StrictModes no
UsePAM no
LogLevel error
SetEnv PATH=/run/lab/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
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
  read -rt 0.5 || [ $? -gt 128 ] || exit 0
done

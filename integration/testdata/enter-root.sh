#!/bin/sh
# Usage: enter-root.sh ROOT rw|ro [FROM:TO:rw|ro ...] -- COMMAND...
# Mounts in ROOT what a container engine would, and then becomes COMMAND. It must be the first process of new mount and
# PID namespaces, so that no mount is ever seen by whoever removes ROOT.
set -eu
[ $$ = 1 ] || { echo "run this under: unshare --mount --pid --fork" >&2; exit 1; }
mount --make-rprivate /
root=$1 mode=$2
shift 2

mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null zero random urandom; do
  touch "$root/dev/$device"
  mount --bind "/dev/$device" "$root/dev/$device"
done
ln -s /proc/self/fd "$root/dev/fd"
while [ "$1" != -- ]; do
  from=${1%%:*} to=${1#*:}
  mkdir -p "$root${to%:*}"
  mount --bind -o "${to##*:}" "$from" "$root${to%:*}"
  shift
done
shift
if [ "$mode" = ro ]; then
  mount -t tmpfs -o noexec,nosuid,nodev tmpfs "$root/tmp"
  mount -o remount,bind,ro "$root"
fi
# In a new network namespace, loopback is down.
ip -o link show lo | grep -q UP || ip link set lo up
exec "$@"

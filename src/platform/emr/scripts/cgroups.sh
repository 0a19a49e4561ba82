#!/bin/bash
# Lets YARN manage the devices controller, by which it shows each container only its own GPUs.
set -e
if [[ $ROOT == /sys/fs/cgroup ]]; then
  sudo chmod -R a+rwx "$ROOT/cpu,cpuacct" "$ROOT/devices"
else
  # Amazon Linux 2023 mounts only version 2 of cgroups, and YARN needs version 1.
  sudo mkdir -p "$ROOT/devices"
  # One of the user's own actions, which come first, may have done so.
  mountpoint -q "$ROOT/devices" || sudo mount -t cgroup -o devices cgroupv1-devices "$ROOT/devices"
  sudo chmod -R a+rwx "$ROOT"
fi

#!/bin/bash
# Helpers for every step. The oldest supported nodes have bash 4.2.

# shellcheck disable=SC2034 # The scripts that follow this one use it.
OUTCOME='(succeeded|failed|timed_out|cancelled|skipped|interrupted)\.json'

# Lets a request outlast a brief outage.
persist() {
  local pause
  for pause in 2 10 30; do
    "$@" && return
    sleep "$pause"
  done
  "$@"
}

upload() {
  aws s3 cp --only-show-errors "$1" "$2"
}

# Prints the names in a folder, one on each line. The status of `aws s3 ls` does not tell an empty folder from a crash,
# so this fails for both. An attempt's folder is never empty: its claim is there before its step.
list() {
  local listing
  listing=$(aws s3 ls "$1/") && awk '{ print $NF }' <<<"$listing"
}

# Takes what `list` printed, and a pattern for a whole name.
has() {
  grep -qxE "$2" <<<"$1"
}

# A script holds this file locked for as long as it lives. What could outlive it does not inherit the descriptor.
sign_of_life() {
  echo "/tmp/gpuplan-$(cksum <<<"$1" | tr ' ' -).lock"
}

# EMR takes a cluster with no YARN application for idle. From 6.4, this file's time says otherwise.
stay_busy() {
  local file=/emr/metricscollector/isbusy
  while kill -0 $$ && { touch $file || sudo -n touch $file; }; do
    sleep 20
  done </dev/null >/dev/null 2>&1 &
}

# /mnt is on the data volumes. /tmp may be small.
WORK=$(mktemp -d -p /mnt/tmp 2>/dev/null || mktemp -d) && cd "$WORK" || exit
trap 'rm -rf "$WORK"' EXIT

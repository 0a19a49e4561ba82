#!/bin/sh
# Reads a job's process group, waits for the end of its input, and kills the job's processes.
# $1 is the end of the name of a variable that they have inherited.
PATH=${PATH-}:/usr/bin:/bin
trap '' HUP INT TERM
read -r group
read -r _
[ -z "$group" ] || kill -s KILL -- "-$group"

# Those that have left the group. Each round finds what was forked during the last.
for _ in 1 2 3 4 5 6 7 8 9 10; do
  if [ -d /proc/self ]; then
    pids=$(grep -lsF "GPUPLAN_JOB_$1=" /proc/[0-9]*/environ | cut -d/ -f3)
  else
    pids=$(ps -AEww -o pid= -o command= | awk -v id="$1" 'index($0, "GPUPLAN_JOB_" id "=") { print $1 }')
  fi
  [ -n "$pids" ] || break
  for pid in $pids; do kill -s KILL "$pid"; done
done

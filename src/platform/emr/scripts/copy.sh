#!/bin/bash
# Copies one artifact into the cluster's HDFS.
stay_busy
copy_into_hdfs "${COPIES[@]}" >log.txt 2>&1
status=$?
cat log.txt
((status == 0)) || upload log.txt "$LOG"
exit "$status"

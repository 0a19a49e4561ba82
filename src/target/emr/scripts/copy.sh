#!/bin/bash
# Copies one artifact into the cluster's HDFS.
copy_into_hdfs "${COPIES[@]}" >log.txt 2>&1
status=$?
cat log.txt
((status == 0)) || upload log.txt "$LOG"
exit "$status"

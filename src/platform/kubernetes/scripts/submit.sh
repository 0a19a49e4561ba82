# shellcheck shell=bash
# Fetches the application, runs spark-submit, and then keeps what would go with the pods.

# Takes a class, then the job's arguments. Given its options and jars, Spark reaches the store just as the job does.
run_in_spark() {
  local class=$1 options=() application=spark-internal
  shift
  while [[ $1 == --* ]]; do
    options+=("$1" "$2")
    shift 2
  done
  [[ $1 != *.jar ]] || application=$1
  "${SPARK_HOME:-/opt/spark}/bin/spark-submit" "${options[@]}" --class org.codehaus.janino.SimpleCompiler \
    "$application" "/gpuplan/conf/$class.java" "$class"
}

# A signed URL lasts no longer than the credentials that started the job.
[[ ! -f /gpuplan/secret/downloads ]] || run_java Fetch /gpuplan/secret/downloads ||
  GPUPLAN_COPIES=$(</gpuplan/conf/downloads.txt) run_in_spark Copy "$@"
# This may not be the job's first pod.
[[ -z ${GPUPLAN_FOLDER_TO_EMPTY:-} ]] || run_in_spark EmptyOutput "$@"
env -u GPUPLAN_SECRETS -u GPUPLAN_MASKED_VARIABLES "${SPARK_HOME:-/opt/spark}/bin/spark-submit" "$@" &
application=$!
trap 'kill -TERM "$application"' TERM
set +e
# A signal cuts a wait short.
while true; do
  wait "$application"
  status=$?
  kill -0 "$application" 2>/dev/null || break
done
# An eviction must not cost a success for the few seconds that are left.
if ((status == 0)); then trap "" TERM; else trap - TERM; fi

for events in /gpuplan/files/events/*; do
  [[ -f $events ]] || continue
  if [[ -n ${GPUPLAN_SECRETS:-}${GPUPLAN_MASKED_VARIABLES:-} ]]; then
    bash /gpuplan/conf/relay.sh <"$events" >/gpuplan/files/event-log
  else
    mv "$events" /gpuplan/files/event-log
  fi
done
run_java Conclude /gpuplan/files/event-log /gpuplan/secret/event-log ||
  GPUPLAN_COPIES=/gpuplan/files/event-log$'\n'${GPUPLAN_EVENT_LOG:-} run_in_spark Copy "$@" 2>/dev/null
# The job's own last lines are to stay the log's.
[[ $status != 0 || -z ${GPUPLAN_MEASURED_PLACES:-} ]] || run_in_spark Measure "$@" 2>/dev/null
exit "$status"

# shellcheck shell=bash
# Runs spark-submit, and then keeps what would go with the pods.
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
trap - TERM

for events in /gpuplan/files/events/*; do
  [[ -f $events ]] || continue
  if [[ -n ${GPUPLAN_SECRETS:-}${GPUPLAN_MASKED_VARIABLES:-} ]]; then
    bash /gpuplan/conf/relay.sh <"$events" >/gpuplan/files/event-log
  else
    mv "$events" /gpuplan/files/event-log
  fi
done
run_java Conclude /gpuplan/files/event-log /gpuplan/secret/event-log
exit "$status"

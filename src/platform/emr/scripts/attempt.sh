#!/bin/bash
# Runs one attempt of a job: enforces its timeout, retries it, copies its log to the store, and records it last.

# Each background job gets a process group, so that it can be ended whole.
set -m
# Java decodes its arguments by the locale.
[[ $(locale charmap 2>/dev/null) == UTF-8 ]] || export LC_ALL=C.UTF-8
[[ -z $LAUNCHER ]] || printf %s "$LAUNCHER" >launcher.py
[[ -z $WITH_SECRETS ]] || printf %s "$WITH_SECRETS" >with_secrets.py
: >log.txt

started_at=$(date -u +%FT%TZ)
tries=0
exit_code=null
stop=
# The node is going down, or EMR cancelled the step. EMR knows which, so the outcome is left to it.
trap 'stop=${stop:-signalled}' INT TERM HUP
trap 'stop=cancelled' USR1

OUTCOME='(succeeded|failed|timed_out|cancelled|skipped|interrupted)\.json'

keep_in_touch() {
  local sent=0 size names
  while sleep $((10 + sent / 1000000)) && kill -0 $$; do
    size=$(wc -c <log.txt)
    ((size == sent)) || { cp log.txt log.part && upload log.part "$RECORDS/log.txt" && sent=$size; }
    names=$(list "$RECORDS") || continue
    ! has "$names" cancel || kill -USR1 $$
    ! has "$names" "$OUTCOME" || kill -TERM $$
  done
}

end_group() {
  kill -TERM -- "-$1" 2>/dev/null
  for _ in {1..100}; do
    kill -0 -- "-$1" 2>/dev/null || break
    sleep 0.2
  done
  kill -KILL -- "-$1" 2>/dev/null
  wait "$1"
}

yarn_application() {
  grep -oE '(Submitted application|Application report for) application_[0-9_]+' log.txt | tail -n 1 | grep -o 'application_.*'
}

# EMRFS marks a folder with an empty object beside it, and Spark will not write to a folder that exists.
# shellcheck disable=SC2329 # persist calls it.
clear_output() {
  aws s3 rm --only-show-errors --recursive "$OUTPUT/" && aws s3 rm --only-show-errors "${OUTPUT}_\$folder\$"
}

run_once() {
  tries=$((tries + 1))
  if ((tries > 1)); then
    echo "gpuplan: try $tries of $MOST_TRIES" >>log.txt
    persist clear_output >>log.txt 2>&1 || return
  fi
  (copy_into_hdfs "${COPIES[@]}" && exec env "${VARIABLES[@]}" "${WRAPPER[@]}" spark-submit "${ARGUMENTS[@]}") \
    </dev/null >>log.txt 2>&1 8>&- &
  local job=$!
  while [[ -z $stop ]] && kill -0 "$job" 2>/dev/null; do
    ((TIMEOUT_SECONDS == 0 || SECONDS < TIMEOUT_SECONDS)) || stop=timed_out
    sleep 0.2
  done
  if [[ -n $stop ]]; then
    end_group "$job"
  else
    wait "$job"
    exit_code=$?
  fi
  local application
  application=$(yarn_application) || return
  # In cluster mode, YARN goes on without the client that submitted the application.
  [[ -z $stop ]] || timeout 60 yarn application -kill "$application"
  [[ $stop == signalled ]] || keep_logs "$application"
}

# The lines from which gpuplan takes a Spark job's metrics, as JSON strings.
benchmarks() {
  LC_ALL=C grep -ao '==> Benchmark:.*' log.txt | tail -n 100 | LC_ALL=C tr -cd '\n !#-[]-~' | cut -c 1-300 |
    sed 's/.*/"&"/' | paste -sd ,
}

finish() {
  local status=$1 report=null
  [[ -n $LAUNCHER && -s report.json ]] && report=$(<report.json)
  persist upload log.txt "$RECORDS/log.txt"
  tail -n 200 log.txt
  [[ $status != signalled ]] || exit 1
  cat >outcome.json <<END
{
  "format_version": 1,
  "status": "$status",
  "exit_code": $exit_code,
  "tries": $tries,
  "started_at": "$started_at",
  "finished_at": "$(date -u +%FT%TZ)",
  "report": $report,
  "benchmarks": [$(benchmarks)]
}
END
  persist upload outcome.json "$RECORDS/$status.json"
  [[ $status == succeeded ]]
  exit
}

# A script holds this file locked for as long as it lives. What could outlive it does not inherit the descriptor.
sign_of_life() {
  echo "/tmp/gpuplan-$(cksum <<<"$1" | tr ' ' -).lock"
}

# Where steps run side by side, those that this one needs have started before it, and may not have ended.
# One that was killed leaves no outcome, and must not keep this one waiting on other people's cluster.
await_needs() {
  local need
  for need in "${NEEDS[@]}"; do
    until has "$(list "${need%/*}")" "$OUTCOME"; do
      [[ -z $stop ]] && ! has "$(list "$RECORDS")" "cancel|abandoned|$OUTCOME" || return
      ((SECONDS < 60)) || ! flock --shared --nonblock "$(sign_of_life "${need%/*}")" true || return
      sleep 10
    done
  done
}

# Without the store's word the job must not run, and nothing can be recorded of it.
exit_without_store() {
  echo "gpuplan: this node cannot reach $1 in the store, so the job was not started" >>log.txt
  finish signalled
}

# A request can arrive long after it was given up on, when another attempt has taken this one's place.
exit_unless_wanted() {
  local names
  names=$(persist list "$RECORDS") || exit_without_store "$RECORDS"
  if has "$names" "$OUTCOME"; then
    echo "This attempt has an outcome already."
    exit 1
  fi
  [[ -z $stop ]] || finish "$stop"
  ! has "$names" cancel || finish cancelled
  ! has "$names" abandoned || finish interrupted
}

stay_busy
[[ $AWAITS_NEEDS == false ]] || { exec 8>"$(sign_of_life "$RECORDS")" && flock --wait 5 8; }
# This comes before the look for `abandoned`, and gpuplan does the reverse, so one of the two sees the other's marker.
: >started
persist upload started "$RECORDS/started" || exit_without_store "$RECORDS"
[[ $AWAITS_NEEDS == false ]] || await_needs
exit_unless_wanted
for need in "${NEEDS[@]}"; do
  names=$(persist list "${need%/*}") || exit_without_store "${need%/*}"
  has "$names" 'succeeded\.json' || finish skipped
done

keep_in_touch 8>&- &
companion=$!
SECONDS=0
while [[ -z $stop && $exit_code != 0 ]] && ((tries < MOST_TRIES)); do
  run_once
done
end_group "$companion"

# Release 0.1.0 gives an attempt up without the markers. Only its record, once it has been seen, costs a success.
! has "$(persist list "$RECORDS")" 'interrupted\.json' || finish signalled
[[ $exit_code != 0 ]] || finish succeeded
finish "${stop:-failed}"

#!/bin/bash
# Runs one attempt of a job: enforces its timeout, retries it, copies its log to the store, and records it last.

# Each background job gets a process group, so that it can be ended whole.
set -m
# Java decodes its arguments by the locale.
[[ $(locale charmap 2>/dev/null) == UTF-8 ]] || export LC_ALL=C.UTF-8
for ((index = 0; index < ${#FILES[@]}; index += 2)); do
  printf %s "${FILES[index + 1]}" >"${FILES[index]}" && chmod +x "${FILES[index]}"
done
: >log.txt

started_at=$(date -u +%FT%TZ)
tries=0
exit_code=null
reason=null
stop=
# The node is going down, or EMR cancelled the step. EMR knows which, so the outcome is left to it.
trap 'stop=${stop:-signalled}' INT TERM HUP
trap 'stop=cancelled' USR1

keep_in_touch() {
  local sent=0 size names
  while sleep $((10 + sent / 1000000)) && kill -0 $$; do
    size=$(wc -c <log.txt)
    [[ $PROGRAM == runner ]] || ((size == sent)) || { cp log.txt log.part && upload log.part "$RECORDS/log.txt" && sent=$size; }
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

# Takes SOURCE NAME, any number of times.
download() {
  while (($#)); do
    [[ -e $2 ]] || persist aws s3 cp --only-show-errors "$1" "$2" || return
    shift 2
  done
}

# YARN would give the runner no time for a last checkpoint.
ask_to_stop() {
  local until=$((SECONDS + 40))
  [[ $PROGRAM == runner && $stop != signalled ]] && upload started "$RECORDS/$STOP_MARKER" || return
  while ((SECONDS < until)) && [[ $stop != signalled ]] && kill -0 "$1" 2>/dev/null; do sleep 0.2; done
}

# The runner keeps its own log in the store. What Spark printed is added only if the runner has not had the last word.
add_to_runners_log() {
  local names
  if [[ $exit_code != 0 && ! -s .gpuplan-reason ]] && names=$(persist list "$RECORDS"); then
    : >log.part
    ! has "$names" 'log\.txt' || persist aws s3 cp --only-show-errors "$RECORDS/log.txt" log.part || return
    cat log.txt >>log.part && persist upload log.part "$RECORDS/log.txt"
  fi
}

run_once() {
  local job sampler application
  tries=$((tries + 1))
  reason=null
  rm -f .gpuplan-reason
  if [[ $PROGRAM == runner ]]; then
    : >log.txt
  elif ((tries > 1)); then
    echo "gpuplan: try $tries of $MOST_TRIES" >>log.txt
    persist clear_output >>log.txt 2>&1 || return
  fi
  [[ -z $GPU_USAGE ]] || { python3 gpu_usage.py "$GPU_USAGE" "$(wc -c <log.txt)" </dev/null 8>&- & sampler=$!; }
  # The launcher takes this lock itself, once it has its executors.
  ([[ $PROGRAM != spark-submit ]] || { exec 7>>"$AT_WORK_LOCK" && flock --shared 7; }
    copy_into_hdfs "${COPIES[@]}" && download "${DOWNLOADS[@]}" &&
    exec env "${VARIABLES[@]}" "${WRAPPER[@]}" spark-submit "${ARGUMENTS[@]}") </dev/null >>log.txt 2>&1 8>&- &
  job=$!
  while [[ -z $stop ]] && kill -0 "$job" 2>/dev/null; do
    ((TIMEOUT_SECONDS == 0 || SECONDS < TIMEOUT_SECONDS)) || stop=timed_out
    [[ ! -e .gpuplan-idle ]] || stop=timed_out reason=$IDLE_REASON
    sleep 0.2
  done
  if [[ -n $stop ]]; then
    ask_to_stop "$job"
    end_group "$job"
    # The runner may have been saving a finished job's output.
    [[ $PROGRAM != runner || ! -s report.json ]] || exit_code=0
  else
    wait "$job"
    exit_code=$?
    [[ ! -s .gpuplan-reason ]] || reason=$(<.gpuplan-reason)
    [[ $PROGRAM == spark-submit || $exit_code != "$IDLE_STATUS" ]] || stop=timed_out reason=$IDLE_REASON exit_code=null
  fi
  [[ -z $sampler ]] || end_group "$sampler"
  if application=$(yarn_application); then
    # In cluster mode, YARN goes on without the client that submitted the application.
    [[ -z $stop ]] || timeout 60 yarn application -kill "$application"
    [[ $stop == signalled ]] || keep_logs "$application"
  fi
  [[ $PROGRAM != runner ]] || add_to_runners_log
}

# The lines from which gpuplan takes a Spark job's metrics, as JSON strings.
benchmarks() {
  LC_ALL=C grep -ao '==> Benchmark:.*' log.txt | tail -n 100 | LC_ALL=C tr -cd '\n !#-[]-~' | cut -c 1-300 |
    sed 's/.*/"&"/' | paste -sd ,
}

# Prints the bytes in a file or a folder.
# shellcheck disable=SC2329 # persist calls it.
size_of() {
  local place=${1#s3://} listing
  listing=$(timeout 60 aws s3api list-objects-v2 --bucket "${place%%/*}" --prefix="${place#*/}" \
    --max-items "$MAX_FILES_MEASURED" --query 'Contents[].[Size, Key]' --output text) || return
  KEY=${place#*/} awk -F '\t' '
    $2 == ENVIRON["KEY"] { bytes = $1; exit }
    index($2, ENVIRON["KEY"] "/") == 1 { bytes += $1 }
    END { printf "%.0f", bytes }' <<<"$listing"
}

# By these gpuplan tells what is deleted before it has had a look. The node may have no right to the job's other places.
record_sizes() {
  local place sizes
  sizes=$(persist size_of "$OUTPUT") || sizes=null
  for place in "${MEASURED_PLACES[@]:1}"; do
    sizes+=", $(size_of "$place" || echo null)"
  done
  echo "{\"format_version\": 1, \"sizes\": [$sizes]}" >sizes.json
  persist upload sizes.json "$RECORDS/sizes.json"
}

finish() {
  local status=$1 report=null finished_at
  [[ $PROGRAM != spark-submit && -s report.json ]] && report=$(<report.json)
  [[ $PROGRAM == runner && $tries != 0 ]] || persist upload log.txt "$RECORDS/log.txt"
  tail -n 200 log.txt
  [[ $status != signalled ]] || exit 1
  finished_at=$(date -u +%FT%TZ)
  [[ $status != succeeded || $PROGRAM == trainer ]] || record_sizes
  cat >outcome.json <<END
{
  "format_version": 1,
  "status": "$status",
  "reason": $reason,
  "exit_code": $exit_code,
  "tries": $tries,
  "started_at": "$started_at",
  "finished_at": "$finished_at",
  "report": $report,
  "benchmarks": [$(benchmarks)]
}
END
  persist upload outcome.json "$RECORDS/$status.json"
  [[ $status == succeeded ]]
  exit
}

# Where steps run side by side, those that this one needs, or needs the room of, have started and may not have ended.
# One that was killed leaves no outcome, and must not keep this one waiting.
await_turn() {
  local other
  for other in "${AHEAD[@]}"; do
    until has "$(list "$other")" "$OUTCOME"; do
      [[ -z $stop ]] && ! has "$(list "$RECORDS")" "cancel|abandoned|$OUTCOME" || return
      if flock --shared --timeout 8 "$(sign_of_life "$other")" true; then
        ((SECONDS < 60)) || break
        sleep 2
      fi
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

# Skips the job unless what it needs passes its gate, and puts each search's best trial into its command.
judge_needs() {
  local job verdict search best
  for job in "${JUDGED[@]}"; do
    persist aws s3 cp --only-show-errors --recursive --exclude '*' --include '*/succeeded.json' \
      --include '*/failed.json' --include '*/timed_out.json' "$job/" "needs/${job##*/}/" || exit_without_store "$job"
  done
  if ! verdict=$(python3 needs.py needs.json needs 2>>log.txt); then
    reason=${verdict:-'"what it needs could not be judged"'}
    finish skipped
  fi
  while read -r search best; do
    ARGUMENTS=("${ARGUMENTS[@]//$search/$best}")
    VARIABLES=("${VARIABLES[@]//$search/$best}")
    DOWNLOADS=("${DOWNLOADS[@]//$search/$best}")
  done <<<"$verdict"
}

stay_busy
exec 8>"$(sign_of_life "$RECORDS")" && flock --wait 5 8
# This comes before the look for `abandoned`, and gpuplan does the reverse, so one of the two sees the other's marker.
: >started
# EMR calls a step running while it only waits. These two markers tell gpuplan better.
((${#AHEAD[@]} == 0)) || persist upload started "$RECORDS/waiting" || exit_without_store "$RECORDS"
persist upload started "$RECORDS/started" || exit_without_store "$RECORDS"
# Their own steps may be running beside this one, and report a failure. Later, a copy could undo a newer apply's.
((${#OTHER_COPIES[@]} == 0)) || { exit_unless_wanted; copy_into_hdfs "${OTHER_COPIES[@]}" 8>&-; }
await_turn
# Before the look for `cancel`, and gpuplan does the reverse for a trial that has not had its turn.
[[ $IS_TRIAL == false && ${#AHEAD[@]} == 0 ]] || persist upload started "$RECORDS/waited" || exit_without_store "$RECORDS"
exit_unless_wanted
for need in "${NEEDS[@]}"; do
  names=$(persist list "${need%/*}") || exit_without_store "${need%/*}"
  has "$names" 'succeeded\.json' || finish skipped
done
((${#JUDGED[@]} == 0)) || judge_needs

keep_in_touch 8>&- &
companion=$!
SECONDS=0
started_at=$(date -u +%FT%TZ)
while [[ -z $stop && $exit_code != 0 ]] && ((tries < MOST_TRIES)); do
  run_once
done
end_group "$companion"

# Release 0.1.0 gives an attempt up without the markers. Only its record, once it has been seen, costs a success.
! has "$(persist list "$RECORDS")" 'interrupted\.json' || finish signalled
[[ $exit_code != 0 ]] || finish succeeded
finish "${stop:-failed}"

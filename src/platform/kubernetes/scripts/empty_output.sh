# shellcheck shell=bash
# This may not be the job's first pod. Given the job's own options, Spark reaches the store just as the job does.
empty_output() {
  local options=()
  while [[ $1 == --* ]]; do
    options+=("$1" "$2")
    shift 2
  done
  "${SPARK_HOME:-/opt/spark}/bin/spark-submit" "${options[@]}" --class org.codehaus.janino.SimpleCompiler \
    spark-internal /gpuplan/conf/EmptyOutput.java EmptyOutput "$GPUPLAN_OUTPUT"
}
empty_output "$@"

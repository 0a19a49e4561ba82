# shellcheck shell=bash
# This may not be the job's first pod. Given the job's options and jars, Spark reaches the store just as the job does.
empty_output() {
  local options=() application=spark-internal
  while [[ $1 == --* ]]; do
    options+=("$1" "$2")
    shift 2
  done
  [[ $1 != *.jar ]] || application=$1
  "${SPARK_HOME:-/opt/spark}/bin/spark-submit" "${options[@]}" --class org.codehaus.janino.SimpleCompiler \
    "$application" /gpuplan/conf/EmptyOutput.java EmptyOutput "$GPUPLAN_FOLDER_TO_EMPTY"
}
empty_output "$@"

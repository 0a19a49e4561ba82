#!/bin/bash
# Prepares these arguments for spark-submit.
set -eu
spark=${SPARK_HOME:-/opt/spark}
tools=${JAVA_HOME:+$JAVA_HOME/bin/}
# Java decodes its arguments by the locale.
[[ $(locale charmap 2>/dev/null) == UTF-8 ]] || export LC_ALL=C.UTF-8

# Hadoop cannot log in as a user without a name. The stock entry point supplies one only for Spark's own commands.
if ! id -un >/dev/null 2>&1; then
  for wrapper in /usr/lib{,64,/*}/libnss_wrapper.so; do
    [[ -f $wrapper ]] || continue
    echo "spark:x:$(id -u):$(id -g)::/gpuplan/files:/bin/false" >/gpuplan/files/passwd
    echo "spark:x:$(id -g):" >/gpuplan/files/group
    export LD_PRELOAD=$wrapper NSS_WRAPPER_PASSWD=/gpuplan/files/passwd NSS_WRAPPER_GROUP=/gpuplan/files/group
  done
fi

# Spark takes an IPv6 address only in brackets.
arguments=("$@")
for ((index = 1; index < $#; index += 2)); do
  [[ ${arguments[index - 1]} == --* ]] || break
  [[ ${arguments[index]} != spark.driver.host=[^[]*:* && ${arguments[index]} != spark.driver.host=:* ]] ||
    arguments[index]="spark.driver.host=[${arguments[index]#*=}]"
done

# Hadoop's own chain has no web identity, so it would pass over the pod's role and take the node's.
provider=fs.s3a.aws.credentials.provider
if [[ -n ${AWS_WEB_IDENTITY_TOKEN_FILE:-} ]] &&
  ! grep -qsF $provider "${SPARK_CONF_DIR:-$spark/conf}"/* "${HADOOP_CONF_DIR:-$spark/conf}"/*; then
  # Hadoop 3.4 moved to the second version of AWS's SDK.
  chain=software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider
  ! compgen -G "$spark/jars/hadoop-*-3.[0-3].*" >/dev/null && ! compgen -G "$spark/jars/hadoop-common-2.*" >/dev/null ||
    chain=com.amazonaws.auth.DefaultAWSCredentialsProviderChain
  keys=org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider,org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider
  arguments=(--conf "spark.hadoop.$provider=$keys,$chain" "${arguments[@]}")
fi

# As one plain file, which can be masked. The image may send it to a history server already.
if [[ -f /gpuplan/secret/event-log ]] &&
  ! grep -qsE '^\s*spark\.eventLog\.dir' "${SPARK_CONF_DIR:-$spark/conf}/spark-defaults.conf"; then
  mkdir -p /gpuplan/files/events
  for setting in enabled=true dir=file:///gpuplan/files/events compress=false rolling.enabled=false; do
    arguments=(--conf "spark.eventLog.$setting" "${arguments[@]}")
  done
fi
set -- "${arguments[@]}"

trust=()
if [[ -f /gpuplan/conf/ca.pem ]]; then
  awk '/BEGIN CERT/ { n++ } n { print > "/gpuplan/files/ca-" n ".pem" }' /gpuplan/conf/ca.pem
  for certificate in /gpuplan/files/ca-*.pem; do
    "${tools}keytool" -importcert -noprompt -alias "$certificate" -file "$certificate" \
      -keystore /gpuplan/files/ca.store -storepass public >/dev/null
  done
  trust=(-Djavax.net.ssl.trustStore=/gpuplan/files/ca.store -Djavax.net.ssl.trustStorePassword=public)
fi

run_java() {
  "${tools}java" ${trust[@]+"${trust[@]}"} -cp "$spark/jars/*" org.codehaus.janino.SimpleCompiler \
    "/gpuplan/conf/$1.java" "$@"
}

#!/bin/bash
# Fetches the application, and becomes spark-submit with these arguments.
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

trust=()
if [[ -f /gpuplan/conf/ca.pem ]]; then
  awk '/BEGIN CERT/ { n++ } n { print > "/gpuplan/files/ca-" n ".pem" }' /gpuplan/conf/ca.pem
  for certificate in /gpuplan/files/ca-*.pem; do
    "${tools}keytool" -importcert -noprompt -alias "$certificate" -file "$certificate" \
      -keystore /gpuplan/files/ca.store -storepass public >/dev/null
  done
  trust=(-Djavax.net.ssl.trustStore=/gpuplan/files/ca.store -Djavax.net.ssl.trustStorePassword=public)
fi
if [[ -f /gpuplan/secret/downloads ]]; then
  "${tools}java" ${trust[@]+"${trust[@]}"} -cp "$spark/jars/*" org.codehaus.janino.SimpleCompiler \
    /gpuplan/conf/Fetch.java Fetch /gpuplan/secret/downloads
fi

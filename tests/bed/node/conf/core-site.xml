<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://127.0.0.1:${env.GPUPLAN_BED_HDFS_PORT}</value></property>
  <property><name>fs.s3.impl</name><value>bed.S3FileSystem</value></property>
  <property><name>fs.s3n.impl</name><value>bed.S3FileSystem</value></property>
</configuration>

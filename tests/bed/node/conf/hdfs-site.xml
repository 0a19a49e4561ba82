<configuration>
  <property><name>dfs.replication</name><value>1</value></property>
</configuration>

package bed;

import java.io.PrintStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** A fresh NameNode and DataNode in one JVM, on free ports. Prints the NameNode's port once it takes writes. */
public final class Hdfs {
    private static final String FREE_PORT = "127.0.0.1:0";

    public static void main(String[] args) throws Exception {
        // Formatting prints too, and the caller reads only the port.
        PrintStream caller = System.out;
        System.setOut(System.err);
        // The servers' threads would keep a failed start alive, and the caller waiting.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        // Lets both servers register their metrics in one JVM.
        DefaultMetricsSystem.setMiniClusterMode(true);

        Configuration conf = new HdfsConfiguration();
        conf.set("hadoop.tmp.dir", args[0]);
        conf.set("fs.defaultFS", "hdfs://" + FREE_PORT);
        conf.set("dfs.namenode.http-address", FREE_PORT);
        conf.set("dfs.datanode.address", FREE_PORT);
        conf.set("dfs.datanode.http.address", FREE_PORT);
        conf.set("dfs.datanode.ipc.address", FREE_PORT);
        conf.set("dfs.datanode.hostname", "127.0.0.1");
        conf.set("dfs.permissions.enabled", "false");
        conf.set("dfs.heartbeat.interval", "1");

        NameNode.format(conf);
        NameNode nameNode = new NameNode(conf);
        int port = nameNode.getNameNodeAddress().getPort();
        conf.set("fs.defaultFS", "hdfs://127.0.0.1:" + port);
        DataNode.createDataNode(new String[0], conf);
        // Capacity arrives with the first heartbeat; until then no block can be placed.
        while (nameNode.getNamesystem().getCapacityRemaining() == 0) {
            Thread.sleep(50);
        }
        caller.println(port);
        nameNode.join();
    }
}

import java.io.IOException;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;

/** Deletes what an earlier try has left in a folder. Janino compiles this, and takes no lambdas or generics. */
public class EmptyOutput {
    public static void main(String[] args) throws Exception {
        Path folder = new Path(System.getenv("GPUPLAN_FOLDER_TO_EMPTY"));
        FileSystem store;
        try {
            store = folder.getFileSystem(SparkHadoopUtil.get().newConfiguration(new SparkConf()));
            if (!store.exists(folder)) return;
        } catch (Throwable error) {
            // The job may bring a client or credentials in its own code, and must still run.
            System.err.println("gpuplan: Spark cannot reach " + folder + ", so it is not emptied: " + error);
            return;
        }
        System.err.println("gpuplan: emptying " + folder + ", where an earlier try has written");
        if (!store.delete(folder, true) && store.exists(folder)) throw new IOException("cannot empty " + folder);
    }
}

import java.io.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IOUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;

/**
 * Copies files to or from the store with the pod's own access, for when a signed URL has expired. GPUPLAN_COPIES has a
 * line for each source, and then one for its destination. It is written for Janino, like Fetch.
 */
public class Copy {
    private static final Configuration CONF = SparkHadoopUtil.get().newConfiguration(new SparkConf());

    public static void main(String[] args) {
        // A job that has ended must not be kept waiting for a store that is out of reach.
        CONF.set("fs.s3a.retry.limit", "1");
        CONF.set("fs.s3a.attempts.maximum", "2");
        CONF.set("fs.s3a.connection.establish.timeout", "5000");
        String[] lines = System.getenv("GPUPLAN_COPIES").split("\n");
        for (int index = 0; index < lines.length; index += 2) {
            try {
                IOUtils.copyBytes(open(lines[index]), create(lines[index + 1]), CONF, true);
            } catch (Throwable error) {
                System.out.println("gpuplan: nor can Spark copy " + lines[index] + ": " + error);
                System.exit(1);
            }
        }
        System.out.println("gpuplan: Spark has copied it with the pod's own access");
    }

    private static InputStream open(String place) throws IOException {
        if (place.startsWith("/")) return new FileInputStream(place);
        return new Path(place).getFileSystem(CONF).open(new Path(place));
    }

    private static OutputStream create(String place) throws IOException {
        if (!place.startsWith("/")) return new Path(place).getFileSystem(CONF).create(new Path(place));
        new File(place).getParentFile().mkdirs();
        return new FileOutputStream(place);
    }
}

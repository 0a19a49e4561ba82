import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;

/**
 * Prints the bytes in each file or folder that GPUPLAN_MEASURED_PLACES has a line for, or null. By these gpuplan tells
 * what is deleted before it has had a look. It is written for Janino, like Fetch.
 */
public class Measure extends Thread {
    /** Hadoop would go on trying a store that it cannot reach for many minutes. */
    private static final int MOST_MILLISECONDS = 30000;
    private static final int MOST_FILES = Integer.parseInt(System.getenv("GPUPLAN_MAX_FILES_MEASURED"));
    private static final String[] PLACES = System.getenv("GPUPLAN_MEASURED_PLACES").split("\n");
    private static final Long[] SIZES = new Long[PLACES.length];

    public static void main(String[] args) throws Exception {
        Thread measure = new Measure();
        measure.setDaemon(true);
        measure.start();
        measure.join(MOST_MILLISECONDS);
        System.out.println("{\"sizes\":" + java.util.Arrays.toString(SIZES) + "}");
    }

    public void run() {
        for (int index = 0; index < PLACES.length; index++) {
            try {
                SIZES[index] = Long.valueOf(size(new Path(PLACES[index])));
            } catch (Throwable error) {
                // The job may bring a client or credentials in its own code.
            }
        }
    }

    private static long size(Path place) throws Exception {
        org.apache.hadoop.fs.FileSystem store =
            place.getFileSystem(SparkHadoopUtil.get().newConfiguration(new SparkConf()));
        if (!store.exists(place)) return 0;
        RemoteIterator files = store.listFiles(place, true);
        long bytes = 0;
        for (int left = MOST_FILES; left > 0 && files.hasNext(); left--) {
            bytes += ((LocatedFileStatus) files.next()).getLen();
        }
        return bytes;
    }
}

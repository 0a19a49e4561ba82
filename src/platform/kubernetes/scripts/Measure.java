import java.io.OutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;

/**
 * Records at GPUPLAN_SIZES the bytes in each file or folder that GPUPLAN_MEASURED_PLACES has a line for. By these gpuplan
 * tells what is deleted before it has had a look. It is written for Janino, like Fetch.
 */
public class Measure extends Thread {
    /** Hadoop would go on trying a store that it cannot reach for many minutes. */
    private static final int MOST_MILLISECONDS = 20000;
    private static final int MOST_FILES = Integer.parseInt(System.getenv("GPUPLAN_MAX_FILES_MEASURED"));
    private static final Configuration CONF = SparkHadoopUtil.get().newConfiguration(new SparkConf());
    private static final String[] PLACES = System.getenv("GPUPLAN_MEASURED_PLACES").split("\n");
    private static final Long[] SIZES = new Long[PLACES.length];
    private boolean records;

    public static void main(String[] args) throws Exception {
        // A place that is slow to answer costs only its own size, and those after it.
        endsInTime(false);
        if (!endsInTime(true)) System.out.println("gpuplan: Spark cannot record the size of the job's output in time");
    }

    private static boolean endsInTime(boolean records) throws InterruptedException {
        Measure thread = new Measure();
        thread.records = records;
        thread.setDaemon(true);
        thread.start();
        thread.join(MOST_MILLISECONDS);
        return !thread.isAlive();
    }

    public void run() {
        if (records) record();
        else for (int index = 0; index < PLACES.length; index++) SIZES[index] = size(new Path(PLACES[index]));
    }

    private static void record() {
        String json = "{\"format_version\": 1, \"sizes\": " + java.util.Arrays.toString(SIZES) + "}";
        try {
            Path record = new Path(System.getenv("GPUPLAN_SIZES"));
            OutputStream file = record.getFileSystem(CONF).create(record);
            file.write(json.getBytes("UTF-8"));
            file.close();
        } catch (Throwable error) {
            System.out.println("gpuplan: Spark cannot record the size of the job's output: " + error);
        }
    }

    /** Null if it cannot be told. The job may bring a client or credentials in its own code. */
    private static Long size(Path place) {
        try {
            FileSystem store = place.getFileSystem(CONF);
            if (!store.exists(place)) return Long.valueOf(0L);
            RemoteIterator files = store.listFiles(place, true);
            long bytes = 0;
            for (int left = MOST_FILES; left > 0 && files.hasNext(); left--) {
                bytes += ((LocatedFileStatus) files.next()).getLen();
            }
            return Long.valueOf(bytes);
        } catch (Throwable error) {
            return null;
        }
    }
}

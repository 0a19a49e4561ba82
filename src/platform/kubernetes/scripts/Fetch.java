import java.io.*;
import java.net.*;
import java.nio.file.*;

/**
 * Downloads what a file lists, as lines of "URL PATH". A Spark image may have no S3 connector, curl or compiler, but it
 * has Janino, which takes no lambdas or generics. The URLs are secrets, and are never printed.
 */
public class Fetch {
    private static final int MOST_TRIES = 4;

    public static void main(String[] args) throws Exception {
        String list = new String(Files.readAllBytes(new File(args[0]).toPath()), "UTF-8");
        for (String line : list.split("\n")) {
            String[] parts = line.split(" ", 2);
            for (int tries = 1; ; tries++) {
                try {
                    download(parts[0], new File(parts[1]));
                    break;
                } catch (IOException error) {
                    String reason = error.toString().replace(parts[0], "its URL");
                    System.err.println("gpuplan: cannot fetch " + parts[1] + " from the store: " + reason);
                    if (tries == MOST_TRIES) System.exit(1);
                    Thread.sleep(1000L << tries);
                }
            }
        }
    }

    private static void download(String url, File file) throws IOException {
        HttpURLConnection connection = (HttpURLConnection) new URL(url).openConnection();
        connection.setConnectTimeout(15000);
        connection.setReadTimeout(60000);
        int status = connection.getResponseCode();
        if (status == 403) throw new IOException("HTTP 403: the credentials that started the job may have expired");
        if (status != 200) throw new IOException("HTTP " + status);
        file.getParentFile().mkdirs();
        file.delete();
        long size = Files.copy(connection.getInputStream(), file.toPath(), new CopyOption[0]);
        if (size < connection.getContentLengthLong()) throw new IOException("it was cut short");
    }
}

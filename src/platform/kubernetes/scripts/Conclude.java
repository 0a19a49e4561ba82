import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.net.*;
import java.nio.file.*;
import java.security.KeyStore;
import java.security.cert.*;
import javax.net.ssl.*;

/**
 * Runs in a driver's pod once Spark has ended. It prints the logs of executors that failed, deletes all executors, and
 * uploads the event log. It is written for Janino, like Fetch.
 */
public class Conclude {
    private static final String ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount/";
    private static final int MOST_LOGS = 5;
    private static final int MOST_LINES = 200;

    public static void main(String[] args) throws Exception {
        try {
            clearExecutors();
        } catch (IOException error) {
            System.out.println("gpuplan: cannot clear up the executors: " + error.getMessage());
        }
        if (!new File(args[0]).exists() || !new File(args[1]).exists()) return;
        String url = text(new FileInputStream(args[1]));
        try {
            upload(new File(args[0]), url);
        } catch (IOException error) {
            System.out.println("gpuplan: cannot upload Spark's event log: " + error.toString().replace(url, "its URL"));
            System.exit(1);
        }
    }

    private static void clearExecutors() throws Exception {
        String own = System.getenv("GPUPLAN_RUN");
        String selector = "?labelSelector=" + URLEncoder.encode("gpuplan/role=executor,gpuplan/run=" + own, "UTF-8");
        JsonNode pods = at(new ObjectMapper().readTree(call("GET", selector)), "/items");
        for (int index = 0, shown = 0; index < pods.size() && shown < MOST_LOGS; index++) {
            JsonNode statuses = at(pods, "/" + index + "/status/containerStatuses");
            for (int each = 0; each < statuses.size(); each++) {
                JsonNode exit = at(statuses, "/" + each + "/state/terminated");
                boolean isOwn = at(statuses, "/" + each + "/name").asText().equals("executor");
                if (isOwn && at(exit, "/exitCode").asInt() != 0) {
                    printLog(at(pods, "/" + index + "/metadata/name").asText(), at(exit, "/message").asText());
                    shown++;
                }
            }
        }
        if (pods.size() > 0) call("DELETE", selector);
    }

    /** Janino does not see that Jackson narrows this type. */
    private static JsonNode at(Object node, String pointer) {
        return (JsonNode) ((JsonNode) node).at(pointer);
    }

    private static void printLog(String pod, String lastWords) throws Exception {
        String log = lastWords;
        try {
            log = call("GET", "/" + pod + "/log?container=executor&tailLines=" + MOST_LINES);
        } catch (IOException error) {
            // A user's own service account need not have the right.
        }
        for (String line : log.split("\n")) System.out.println("[" + pod + "] " + line);
    }

    private static String call(String method, String path) throws Exception {
        String namespace = text(new FileInputStream(ACCOUNT + "namespace"));
        URL url = new URL("https://kubernetes.default.svc/api/v1/namespaces/" + namespace + "/pods" + path);
        HttpsURLConnection connection = (HttpsURLConnection) open(url, method);
        connection.setSSLSocketFactory(trustingTheCluster());
        connection.setRequestProperty("Accept", "*/*");
        connection.setRequestProperty("Authorization", "Bearer " + text(new FileInputStream(ACCOUNT + "token")));
        return text(connection.getInputStream());
    }

    private static SSLSocketFactory trustingTheCluster() throws Exception {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load((InputStream) null, (char[]) null);
        InputStream file = new FileInputStream(ACCOUNT + "ca.crt");
        for (Object each : CertificateFactory.getInstance("X.509").generateCertificates(file)) {
            store.setCertificateEntry("ca" + store.size(), (Certificate) each);
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context.getSocketFactory();
    }

    private static void upload(File file, String url) throws IOException {
        HttpURLConnection connection = open(new URL(url), "PUT");
        connection.setDoOutput(true);
        connection.setRequestProperty("Content-Type", "application/octet-stream");
        connection.setFixedLengthStreamingMode(file.length());
        Files.copy(file.toPath(), connection.getOutputStream());
        if (connection.getResponseCode() != 200) throw new IOException("HTTP " + connection.getResponseCode());
    }

    private static HttpURLConnection open(URL url, String method) throws IOException {
        HttpURLConnection connection = (HttpURLConnection) url.openConnection();
        connection.setRequestMethod(method);
        connection.setConnectTimeout(15000);
        connection.setReadTimeout(60000);
        return connection;
    }

    private static String text(InputStream stream) throws IOException {
        return org.apache.commons.io.IOUtils.toString(stream, "UTF-8").trim();
    }
}

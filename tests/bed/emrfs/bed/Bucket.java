package bed;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URL;
import java.net.URLEncoder;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.parsers.ParserConfigurationException;
import org.apache.hadoop.io.IOUtils;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;
import org.xml.sax.SAXException;

/** The few S3 calls that a file system needs, sent to the front with the node's credentials. */
final class Bucket {
    /** An object, or a common prefix, whose key then ends with a slash. */
    static final class Entry {
        final String key;
        final long size;
        final long modifiedMillis;

        Entry(String key, long size, long modifiedMillis) {
            this.key = key;
            this.size = size;
            this.modifiedMillis = modifiedMillis;
        }
    }

    private final String url;

    Bucket(String name) {
        url = System.getenv("AWS_ENDPOINT_URL") + "/" + name;
    }

    /** Null if there is no such object. */
    Entry head(String key) throws IOException {
        HttpURLConnection reply = request("HEAD", "/" + encode(key));
        if (reply.getResponseCode() == 404) {
            return null;
        }
        finish(reply);
        return new Entry(key, reply.getContentLengthLong(), reply.getLastModified());
    }

    InputStream get(String key, long offset) throws IOException {
        HttpURLConnection request = request("GET", "/" + encode(key));
        request.setRequestProperty("Range", "bytes=" + offset + "-");
        return body(request);
    }

    void put(String key, byte[] content) throws IOException {
        HttpURLConnection request = request("PUT", "/" + encode(key));
        request.setRequestProperty("Content-Type", "application/octet-stream");
        request.setDoOutput(true);
        try (OutputStream out = request.getOutputStream()) {
            out.write(content);
        }
        finish(request);
    }

    void copy(String from, String to) throws IOException {
        ByteArrayOutputStream content = new ByteArrayOutputStream();
        IOUtils.copyBytes(body(request("GET", "/" + encode(from))), content, 1 << 16, true);
        put(to, content.toByteArray());
    }

    void delete(String key) throws IOException {
        finish(request("DELETE", "/" + encode(key)));
    }

    List<Entry> list(String prefix, boolean recursive) throws IOException {
        List<Entry> entries = new ArrayList<>();
        String query = "?list-type=2&prefix=" + encode(prefix) + (recursive ? "" : "&delimiter=/");
        String token = null;
        do {
            Element page = xml(request("GET", token == null ? query : query + "&continuation-token=" + encode(token)));
            for (Element object : children(page, "Contents")) {
                long modified = Instant.parse(text(object, "LastModified")).toEpochMilli();
                entries.add(new Entry(text(object, "Key"), Long.parseLong(text(object, "Size")), modified));
            }
            for (Element folder : children(page, "CommonPrefixes")) {
                entries.add(new Entry(text(folder, "Prefix"), 0, 0));
            }
            token = text(page, "NextContinuationToken");
        } while (token != null);
        return entries;
    }

    private HttpURLConnection request(String method, String path) throws IOException {
        HttpURLConnection request = (HttpURLConnection) new URL(url + path).openConnection();
        request.setRequestMethod(method);
        // The front reads the account, region and service from the scope, and checks no signature.
        request.setRequestProperty("Authorization", String.format(
                "AWS4-HMAC-SHA256 Credential=%s/19700101/%s/s3/aws4_request, SignedHeaders=host, Signature=0",
                System.getenv("AWS_ACCESS_KEY_ID"), System.getenv("AWS_DEFAULT_REGION")));
        return request;
    }

    private static InputStream body(HttpURLConnection reply) throws IOException {
        if (reply.getResponseCode() >= 300) {
            throw new IOException(String.format("%s %s: %d %s",
                    reply.getRequestMethod(), reply.getURL(), reply.getResponseCode(), reply.getResponseMessage()));
        }
        return reply.getInputStream();
    }

    private static void finish(HttpURLConnection reply) throws IOException {
        body(reply).close();
    }

    private static Element xml(HttpURLConnection reply) throws IOException {
        try (InputStream in = body(reply)) {
            return DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(in).getDocumentElement();
        } catch (ParserConfigurationException | SAXException e) {
            throw new IOException(e);
        }
    }

    private static List<Element> children(Element parent, String tag) {
        NodeList nodes = parent.getElementsByTagName(tag);
        List<Element> elements = new ArrayList<>();
        for (int i = 0; i < nodes.getLength(); i++) {
            elements.add((Element) nodes.item(i));
        }
        return elements;
    }

    private static String text(Element parent, String tag) {
        List<Element> found = children(parent, tag);
        return found.isEmpty() ? null : found.get(0).getTextContent();
    }

    private static String encode(String key) throws IOException {
        return URLEncoder.encode(key, "UTF-8").replace("+", "%20").replace("%2F", "/");
    }
}

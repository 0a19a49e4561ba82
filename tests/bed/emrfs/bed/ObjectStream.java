package bed;

import java.io.IOException;
import java.io.InputStream;
import org.apache.hadoop.fs.FSInputStream;

/** Reads an object from any position, with one ranged request after each seek. */
final class ObjectStream extends FSInputStream {
    private final Bucket bucket;
    private final String key;
    private final long size;
    private long position;
    private InputStream rest;

    ObjectStream(Bucket bucket, String key, long size) {
        this.bucket = bucket;
        this.key = key;
        this.size = size;
    }

    @Override
    public int read() throws IOException {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
    }

    @Override
    public int read(byte[] buffer, int offset, int length) throws IOException {
        if (position >= size) {
            return -1;
        }
        if (rest == null) {
            rest = bucket.get(key, position);
        }
        int count = rest.read(buffer, offset, length);
        if (count < 0) {
            throw new IOException(key + " ended after " + position + " of " + size + " bytes");
        }
        position += count;
        return count;
    }

    @Override
    public void seek(long target) throws IOException {
        close();
        position = target;
    }

    @Override
    public long getPos() {
        return position;
    }

    @Override
    public boolean seekToNewSource(long target) {
        return false;
    }

    @Override
    public void close() throws IOException {
        if (rest != null) {
            rest.close();
            rest = null;
        }
    }
}

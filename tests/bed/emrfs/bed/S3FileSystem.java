package bed;

import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathIsNotEmptyDirectoryException;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/** Stands in for EMRFS. A folder is a prefix of some key; an empty one is marked by a key that ends with a slash. */
public final class S3FileSystem extends FileSystem {
    private static final long BLOCK_SIZE = 64L << 20;

    private URI root;
    private Bucket bucket;
    private Path workingDirectory;

    @Override
    public void initialize(URI uri, Configuration conf) throws IOException {
        super.initialize(uri, conf);
        setConf(conf);
        root = URI.create(uri.getScheme() + "://" + uri.getAuthority());
        bucket = new Bucket(uri.getAuthority());
        workingDirectory = new Path(root + "/");
    }

    @Override
    public FileStatus getFileStatus(Path path) throws IOException {
        String key = key(path);
        Bucket.Entry object = key.isEmpty() ? null : bucket.head(key);
        if (object != null) {
            return status(object);
        }
        if (key.isEmpty() || !bucket.list(prefix(path), false).isEmpty()) {
            return status(new Bucket.Entry(key + "/", 0, 0));
        }
        throw new FileNotFoundException("No such file or directory '" + path + "'");
    }

    @Override
    public FileStatus[] listStatus(Path path) throws IOException {
        FileStatus self = getFileStatus(path);
        if (self.isFile()) {
            return new FileStatus[] {self};
        }
        List<FileStatus> children = new ArrayList<>();
        for (Bucket.Entry entry : bucket.list(prefix(path), false)) {
            if (!entry.key.equals(prefix(path))) {
                children.add(status(entry));
            }
        }
        return children.toArray(new FileStatus[0]);
    }

    @Override
    public FSDataInputStream open(Path path, int bufferSize) throws IOException {
        FileStatus status = getFileStatus(path);
        if (status.isDirectory()) {
            throw new FileNotFoundException("'" + path + "' is a directory");
        }
        return new FSDataInputStream(new ObjectStream(bucket, key(path), status.getLen()));
    }

    @Override
    public FSDataOutputStream create(Path path, FsPermission permission, boolean overwrite, int bufferSize,
            short replication, long blockSize, Progressable progress) throws IOException {
        if (!overwrite && exists(path)) {
            throw new FileAlreadyExistsException(path.toString());
        }
        return new FSDataOutputStream(new ByteArrayOutputStream() {
            private boolean stored;

            @Override
            public void close() throws IOException {
                if (!stored) {
                    stored = true;
                    bucket.put(key(path), toByteArray());
                }
            }
        }, statistics);
    }

    @Override
    public FSDataOutputStream append(Path path, int bufferSize, Progressable progress) throws IOException {
        throw new IOException("S3 cannot append");
    }

    @Override
    public boolean rename(Path from, Path to) throws IOException {
        Path target = exists(to) && getFileStatus(to).isDirectory() ? new Path(to, from.getName()) : to;
        if (!exists(from) || exists(target)) {
            return false;
        }
        for (String key : keysAt(from)) {
            bucket.copy(key, key(target) + key.substring(key(from).length()));
            bucket.delete(key);
        }
        return true;
    }

    @Override
    public boolean delete(Path path, boolean recursive) throws IOException {
        if (!exists(path)) {
            return false;
        }
        if (!recursive && getFileStatus(path).isDirectory() && listStatus(path).length > 0) {
            throw new PathIsNotEmptyDirectoryException(path.toString());
        }
        for (String key : keysAt(path)) {
            bucket.delete(key);
        }
        return true;
    }

    @Override
    public boolean mkdirs(Path path, FsPermission permission) throws IOException {
        if (!exists(path)) {
            bucket.put(prefix(path), new byte[0]);
        }
        return true;
    }

    @Override
    public URI getUri() {
        return root;
    }

    @Override
    public Path getWorkingDirectory() {
        return workingDirectory;
    }

    @Override
    public void setWorkingDirectory(Path path) {
        workingDirectory = path;
    }

    private List<String> keysAt(Path path) throws IOException {
        List<String> keys = new ArrayList<>();
        if (getFileStatus(path).isFile()) {
            keys.add(key(path));
        } else {
            bucket.list(prefix(path), true).forEach(entry -> keys.add(entry.key));
        }
        return keys;
    }

    private FileStatus status(Bucket.Entry entry) {
        Path path = new Path(root.getScheme(), root.getAuthority(), "/" + entry.key);
        return new FileStatus(entry.size, entry.key.endsWith("/"), 1, BLOCK_SIZE, entry.modifiedMillis, path);
    }

    private String key(Path path) {
        return new Path(workingDirectory, path).toUri().getPath().replaceAll("^/|/$", "");
    }

    private String prefix(Path path) {
        return key(path).isEmpty() ? "" : key(path) + "/";
    }
}

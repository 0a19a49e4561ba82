//! How the trainer addresses and trusts a store, against servers that have no files.

use std::process::Command;

use crate::gang::Worker;
use crate::support::{Scratch, tier};

/// Logs its ports, for plain HTTP and for TLS with the certificate `ca.pem`, then each request.
const SERVER: &str = r#"
import datetime, http.server, ipaddress, pathlib, ssl, sys, threading
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization as form
from cryptography.hazmat.primitives.asymmetric import ec

key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(), datetime.timedelta(days=1)
name = x509.Name.from_rfc4514_string("CN=store")
builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
pathlib.Path("ca.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(form.Encoding.PEM))
pathlib.Path("key.pem").write_bytes(key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()))

class Empty(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(404)
    def do_GET(self):
        body = b"<ListBucketResult></ListBucketResult>"
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

plain, secure = (http.server.HTTPServer(("127.0.0.1", 0), Empty) for _ in range(2))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("ca.pem", "key.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
pathlib.Path("ports").write_text(f"{plain.server_port} {secure.server_port}")
print("ready", file=sys.stderr, flush=True)
threading.Thread(target=plain.serve_forever).start()
secure.serve_forever()
"#;

#[test]
fn the_bucket_goes_in_the_path_or_the_host_and_a_private_authority_is_trusted() {
    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let mut scratch = Scratch::new();
    let mut server = Worker::start(&scratch, Command::new(python).args(["-c", SERVER]), &[]);
    server.wait_until(|log| log.contains("ready"));
    let ports = scratch.read("ports");
    let (plain, secure) = ports.split_once(' ').unwrap();

    let mut read = |env: &[(&'static str, &str)], phrase: &str| {
        let keys = [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")];
        scratch.env = keys.iter().chain(env).map(|&(name, value)| (name, value.to_owned())).collect();
        scratch.refuses("--data=s3://bucket/a.csv --label=y", &[phrase]);
    };
    // As a proxy, the server is told the whole URL, and no name has to resolve.
    let (proxy, secure) = (format!("http://127.0.0.1:{plain}"), format!("https://127.0.0.1:{secure}"));
    for (style, url) in [("true", "http://store.invalid/bucket/a.csv"), ("false", "http://bucket.store.invalid/a.csv")]
    {
        let env = [
            ("HTTP_PROXY", &proxy[..]),
            ("AWS_ENDPOINT_URL", "http://store.invalid"),
            ("GPUPLAN_S3_PATH_STYLE", style),
        ];
        read(&env, "found no file");
        server.wait_until(|log| log.contains(&format!("HEAD {url}")));
    }
    read(&[("AWS_ENDPOINT_URL", &secure), ("AWS_CA_BUNDLE", "ca.pem")], "found no file");

    read(&[("AWS_ENDPOINT_URL", &secure), ("AWS_CA_BUNDLE", "ports")], "it holds no certificate");
    read(&[("AWS_ENDPOINT_URL", &secure), ("GPUPLAN_S3_PATH_STYLE", "yes")], "set it to true or false");
    read(&[("AWS_ENDPOINT_URL", "127.0.0.1:9000")], "is not a URL");
    scratch
        .refuses(&format!("--data={}/a.csv --label=y", proxy.replace("http", "webhdfs")), &["does not speak WebHDFS"]);
}

/// WebHDFS as its guide describes it, where `RENAME` has no options and answers `false` if it does nothing.
const GATEWAY: &str = r#"
import http.server, pathlib, sys

class Gateway(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        self.answer(404, b'{"RemoteException": {"exception": "FileNotFoundException", "message": "not found"}}')
    def do_DELETE(self):
        self.answer(200, b'{"boolean": true}')
    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "op=RENAME" in self.path:
            self.answer(200, b'{"boolean": false}')
        elif "op=CREATE" in self.path:
            self.answer(307, Location=f"http://127.0.0.1:{server.server_port}/data-node")
        else:
            self.answer(201)

server = http.server.HTTPServer(("127.0.0.1", 0), Gateway)
pathlib.Path("port").write_text(str(server.server_port))
print("ready", file=sys.stderr, flush=True)
server.serve_forever()
"#;

#[test]
fn a_rename_that_hdfs_refuses_is_a_failure() {
    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let scratch = Scratch::new();
    scratch.write("t.csv", "x,y\n1,1\n2,2\n");
    let mut server = Worker::start(&scratch, Command::new(python).args(["-c", GATEWAY]), &[]);
    server.wait_until(|log| log.contains("ready"));
    let model = format!("webhdfs://127.0.0.1:{}/model.json", scratch.read("port"));
    scratch.run(&format!("train --data=t.csv --label=y --model={model}")).failed_with(&[&model, "did not replace"]);
}

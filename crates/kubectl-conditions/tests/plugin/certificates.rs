//! Server certificates that kubectl accepts and rustls doesn't.
//!
//! In pki/, server.crt is issued by p521-authority.crt, and server-as-authority.crt by itself with `CA:TRUE`. Both are
//! for 127.0.0.1 and the key client.key.

use std::{net::TcpListener, sync::Arc, thread};

use rustls::{
    ServerConfig, ServerConnection,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::support::*;

const PKI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plugin/pki");

/// The address of a server that shows this certificate, and says nothing more.
fn serve(certificate: &str) -> String {
    let chain = vec![CertificateDer::from_pem_file(format!("{PKI}/{certificate}")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(format!("{PKI}/client.key")).unwrap();
    #[allow(deprecated, reason = "kube is built with the provider ring")]
    let config =
        Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = ServerConnection::new(config.clone()).unwrap().complete_io(&mut stream);
        }
    });
    address
}

#[tokio::test]
async fn a_certificate_that_is_refused_is_named_as_the_cause() {
    for (certificate, authority, cause) in [
        ("server-as-authority.crt", "server-as-authority.crt", "CA:TRUE"),
        ("server.crt", "server.crt", "that very certificate"),
        ("server.crt", "p521-authority.crt", "P-521"),
    ] {
        let flags =
            ["--server", &serve(certificate), "--certificate-authority", &format!("{PKI}/{authority}")];
        let ran =
            run(offline(plugin()).args(["get", "pods"]).args(flags), b"").await.exits(2).complains(cause);
        assert!(!ran.stderr.contains("cluster is up"), "{ran:?}");
    }
}

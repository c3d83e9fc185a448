//! The certificate authorities that an `https` node is checked against.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::NodeError;

pub(crate) fn config() -> Result<TlsConfig, NodeError> {
    let authorities = authorities().map_err(|reason| {
        NodeError::Tls(format!(
            "cannot load any certificate authority for https: {reason}. \
             Set the environment variable SSL_CERT_FILE to a PEM file that holds the authority's certificate"
        ))
    })?;
    let roots = authorities.iter().map(|authority| Certificate::from_der(authority).to_owned());
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller to build than aws-lc")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(RootCerts::from(roots)).build())
}

/// Those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or without these the system's.
#[cfg(not(target_os = "macos"))]
fn authorities() -> Result<Vec<CertificateDer<'static>>, String> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        return Err(found.errors.first().map_or("none was found".to_owned(), ToString::to_string));
    }
    Ok(found.certs)
}

/// Those in `SSL_CERT_FILE`, or without it in the file that comes with macOS.
#[cfg(target_os = "macos")]
fn authorities() -> Result<Vec<CertificateDer<'static>>, String> {
    use rustls::pki_types::pem::PemObject;

    let file = std::env::var_os("SSL_CERT_FILE").unwrap_or("/etc/ssl/cert.pem".into());
    CertificateDer::pem_file_iter(&file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("{error} in {}", file.display()))
}

pub(crate) fn explain(node: &str, error: &rustls::Error) -> NodeError {
    let advice = match error {
        rustls::Error::InvalidCertificate(_) => {
            "For a private certificate authority, set the environment variable SSL_CERT_FILE to its PEM file. \
             The node's own certificate must name the host, and must not be an authority's (CA:TRUE)"
        }
        _ => "Bitcoin Core itself speaks only http, so https needs a proxy in front of it",
    };
    NodeError::Tls(format!("cannot make a secure connection to {node}: {error}. {advice}"))
}

//! The certificate authorities that a client's environment names. They are trusted beside the
//! system's.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_protocol::Env;
use reqwest::Certificate;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The files, and folders of files, that hold the certificates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Authorities(Vec<PathBuf>);

impl Authorities {
    /// Reads `SSL_CERT_FILE` and `SSL_CERT_DIR`. The second is a list, as `PATH` is.
    pub(crate) fn named_in(env: &Env) -> Self {
        let value = |name: &str| env.get(name).map_or("", String::as_str);
        let names = value("SSL_CERT_DIR").split(':');
        let paths = names
            .chain([value("SSL_CERT_FILE")])
            .filter(|name| !name.is_empty())
            // A relative path starts at the client's folder.
            .map(|name| Path::new(value("PWD")).join(name));
        Self(paths.collect())
    }

    /// Reads the certificates from disk. What is missing or damaged is skipped, so that a stale
    /// variable does not cut the user off from the servers that the system trusts.
    pub(crate) fn load(&self) -> Vec<Certificate> {
        let mut certificates = Vec::new();
        for file in self.0.iter().flat_map(|path| files_at(path)) {
            let text = fs::read(file).unwrap_or_default();
            let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
            for der in CertificateDer::pem_slice_iter(text).flatten() {
                // One certificate that cannot be parsed would fail the whole client.
                if RootCertStore::empty().add(der.clone()).is_ok() {
                    certificates.extend(Certificate::from_der(&der).ok());
                }
            }
        }
        certificates
    }
}

/// Returns the regular files in a folder, or the path itself if it is one.
fn files_at(path: &Path) -> Vec<PathBuf> {
    let mut paths = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path.to_owned()],
    };
    paths.retain(|path| path.is_file());
    paths
}

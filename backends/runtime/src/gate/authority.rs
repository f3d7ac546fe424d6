//! TLS on both sides: the gate's certificate authority for clients, and the machine's trust roots for servers.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use polc_core::pattern::address;
use polc_core::request::Destination;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::limits::HANDSHAKE_TIMEOUT;
use crate::system::locked;

const MAX_CACHED: usize = 1_024;
const HTTP_1_1: &[u8] = b"http/1.1";

/// The roots in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or else the system's.
static ROOTS: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Debug, thiserror::Error)]
pub enum AuthorityError {
    #[error("cannot make a key: {0}")]
    Key(rcgen::Error),
    #[error("cannot make a certificate authority: {0}")]
    Certificate(rcgen::Error),
}

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    by_host: Mutex<HashMap<String, TlsAcceptor>>,
}

fn host(destination: &Destination) -> String {
    destination.name.clone().unwrap_or_else(|| address::from_number(destination.address).to_string())
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, and the provider that has one is a large C library"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn pem(certificate: &CertificateDer) -> String {
    let lines: String = certificate.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

pub fn system_certificates() -> String {
    ROOTS.iter().map(pem).collect()
}

/// A key for an authority that outlives its gate, as PEM.
pub fn new_key() -> Result<String, AuthorityError> {
    KeyPair::generate().map(|key| key.serialize_pem()).map_err(AuthorityError::Key)
}

/// What a client of any gate with this key must trust.
pub fn certificates_of(key: &str) -> Result<String, AuthorityError> {
    Authority::new(Some(key)).map(|authority| authority.bundle())
}

impl Authority {
    /// `key` is PEM. Authorities with the same key have the same name, so a client that trusts one trusts them all.
    pub fn new(key: Option<&str>) -> Result<Self, AuthorityError> {
        let key = key.map_or_else(KeyPair::generate, KeyPair::from_pem).map_err(AuthorityError::Certificate)?;
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, format!("polc gate {}", &crate::system::sha256(key.public_key_raw())[..8]));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, key).map_err(AuthorityError::Certificate)?;
        Ok(Self { issuer, by_host: Mutex::default() })
    }

    /// This authority's certificate, followed by the machine's roots for the hosts to which the gate only tunnels.
    pub fn bundle(&self) -> String {
        pem(self.issuer.der()) + &system_certificates()
    }

    /// The certificates of [`Self::bundle`] in the JKS format, which every Java reads, and with no password.
    pub fn java_trust_store(&self) -> Vec<u8> {
        const MAGIC: u32 = 0xfeed_feed;
        const VERSION: u32 = 2;
        const TRUSTED_CERTIFICATE: u32 = 2;
        let text = |text: &str| [&(text.len() as u16).to_be_bytes()[..], text.as_bytes()].concat();
        let mut store = [MAGIC, VERSION, ROOTS.len() as u32 + 1].map(u32::to_be_bytes).concat();
        for (number, certificate) in [self.issuer.der()].into_iter().chain(ROOTS.iter()).enumerate() {
            // The kind of entry, its alias, its date, and the certificate's type and length.
            store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
            store.extend(text(&number.to_string()));
            store.extend(0_u64.to_be_bytes());
            store.extend(text("X.509"));
            store.extend((certificate.len() as u32).to_be_bytes());
            store.extend_from_slice(certificate);
        }
        // The format's checksum covers the password, this phrase and the content.
        let checked = [&b"Mighty Aphrodite"[..], &store].concat();
        store.extend(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &checked).as_ref());
        store
    }

    pub(crate) fn acceptor(&self, destination: &Destination) -> io::Result<TlsAcceptor> {
        let (host, mut known) = (host(destination), locked(&self.by_host));
        if let Some(acceptor) = known.get(&host) {
            return Ok(acceptor.clone());
        }
        // A port of the host's loopback is reached under either name.
        let is_local = destination.name.is_none() && address::loopback().contains(destination.address);
        let names: Vec<String> = [host.clone()].into_iter().chain(is_local.then(|| "localhost".to_owned())).collect();
        let mut params = CertificateParams::new(names).map_err(io::Error::other)?;
        // RFC 5280 wants each certificate to have its own subject, of at most 64 characters, and a key identifier.
        params.distinguished_name.push(DnType::CommonName, format!("polc gate for {host:.50}"));
        params.is_ca = IsCa::ExplicitNoCa;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config =
            builder.and_then(|it| it.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into()));
        let mut config = config.map_err(io::Error::other)?;
        // By RFC 7301, a client that offers only other protocols is refused.
        config.alpn_protocols = vec![HTTP_1_1.to_vec(), b"http/1.0".to_vec()];
        if known.len() >= MAX_CACHED {
            known.clear();
        }
        Ok(known.entry(host).or_insert(Arc::new(config).into()).clone())
    }
}

/// Fails unless the server proves that it is the destination.
pub(crate) async fn secure(stream: TcpStream, destination: &Destination) -> io::Result<TlsStream<TcpStream>> {
    static CONNECTOR: LazyLock<TlsConnector> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(ROOTS.iter().cloned());
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config =
            builder.expect("ring has the usual versions").with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![HTTP_1_1.to_vec()];
        Arc::new(config).into()
    });
    let name = ServerName::try_from(host(destination)).map_err(io::Error::other)?;
    tokio::time::timeout(HANDSHAKE_TIMEOUT, CONNECTOR.connect(name, stream)).await?
}

//! Makes, hashes and proves the secrets of links and logins.

use ring::rand::SystemRandom;
use ring::{digest, hmac};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// The SHA-256 of a secret, in hex. A secret is random, so its hash needs no salt.
#[derive(Serialize, Deserialize)]
pub(super) struct Hash(String);

impl Hash {
    pub(super) fn of(secret: &str) -> Self {
        let digest = digest::digest(&digest::SHA256, secret.as_bytes());
        Self(hex(digest.as_ref()))
    }

    /// Compares in constant time.
    pub(super) fn matches(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }

    /// Returns an HMAC of `nonce`, which the secret's holder can check. It uses SHA-256 because
    /// browsers have that built in.
    pub(super) fn sign(&self, nonce: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes());
        hex(hmac::sign(&key, nonce.as_bytes()).as_ref())
    }
}

/// Returns a new secret of 256 random bits, in hex.
pub(super) fn generate() -> String {
    let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    hex(&random.expect("the system has random numbers").expose())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

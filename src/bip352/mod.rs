//! BIP-352, the Silent Payments protocol.

//! A node's URL. No error quotes it, because it may hold a password.

use std::net::IpAddr;

use ureq::http::Uri;

use crate::NodeError;

pub(crate) struct Address {
    /// The URL without a final slash.
    pub base: String,
    /// The URL's path, which a proxy may use as an access token.
    pub prefix: String,
    /// What messages call the node.
    pub name: String,
    pub port: u16,
    pub is_loopback: bool,
    pub uses_tls: bool,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, NodeError> {
        if url.contains('@') {
            return Err(NodeError::LoginInUrl);
        }
        Self::parse_without_login(url.trim()).ok_or(NodeError::BadUrl)
    }

    fn parse_without_login(url: &str) -> Option<Self> {
        if !url.is_ascii() || url.contains(['?', '#']) {
            return None;
        }
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let scheme = scheme.to_ascii_lowercase();
        let default_port = match scheme.as_str() {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        let uri: Uri = format!("{scheme}://{rest}").parse().ok()?;
        let authority = uri.authority()?;
        // `Uri` takes a port that is not a number for no port at all.
        let port = if authority.as_str() == authority.host() { default_port } else { authority.port_u16()? };
        let host = authority.host().trim_matches(['[', ']']);
        if host.is_empty() {
            return None;
        }
        let prefix = uri.path().trim_end_matches('/');
        Some(Self {
            base: format!("{scheme}://{authority}{prefix}"),
            prefix: prefix.to_owned(),
            name: format!("the node at {authority}"),
            port,
            is_loopback: host.parse().map_or(host.eq_ignore_ascii_case("localhost"), |ip: IpAddr| ip.is_loopback()),
            uses_tls: scheme == "https",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_users_write_them() {
        for (url, base, port, is_loopback) in [
            (" 127.0.0.1:8332\n", "http://127.0.0.1:8332", 8332, true),
            ("HTTPS://node.example/token/", "https://node.example/token", 443, false),
            ("http://[::1]:18443/", "http://[::1]:18443", 18443, true),
            ("LocalHost", "http://LocalHost", 80, true),
            ("127.0.0.1.example:1", "http://127.0.0.1.example:1", 1, false),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((address.base.as_str(), address.port, address.is_loopback), (base, port, is_loopback));
            assert!(!address.name.contains("token"));
        }
    }

    #[test]
    fn other_text_is_refused() {
        let urls =
            ["", "user:password", "ftp://a", "http://", "http://:1", "a:65536", "a b", "a?b", "a#b", "é", "[::1"];
        for url in urls {
            assert_eq!(Address::parse(url).err(), Some(NodeError::BadUrl), "{url}");
        }
        assert_eq!(Address::parse("http://user:pass/word@host").err(), Some(NodeError::LoginInUrl));
    }
}

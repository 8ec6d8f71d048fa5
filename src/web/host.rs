//! Checks the `Host` header on a loopback listener.
//!
//! A web page can point its own DNS name at 127.0.0.1, and then read the listener as its own origin (DNS rebinding).
//! Such a request carries that name.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::{Host, Url};

/// The hosts that are accepted besides loopback IP addresses. Ports are ignored, since a tunnel changes them.
#[derive(Clone)]
pub struct AllowedHosts(Arc<[Host]>);

impl AllowedHosts {
    /// `listen` is the value of `--listen`, and `address` what it was bound to. Returns `None` unless `address` is a
    /// loopback address: other listeners are reached under names that tfchurn cannot know, such as a pod's address.
    pub fn for_listener(address: SocketAddr, listen: &str, public_url: Option<&str>) -> Option<Self> {
        let hosts = ["localhost", listen].into_iter().chain(public_url).filter_map(parse_host);
        address.ip().to_canonical().is_loopback().then(|| Self(hosts.collect()))
    }

    fn contains(&self, host: &Host) -> bool {
        let is_loopback = match host {
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.to_canonical().is_loopback(),
            Host::Domain(_) => false,
        };
        is_loopback || self.0.contains(host)
    }
}

/// Returns the normalized host of a URL or of `HOST[:PORT]`.
fn parse_host(text: &str) -> Option<Host> {
    let authority = text.split_once("://").map_or(text, |(_, rest)| rest);
    let url = Url::parse(&format!("http://{authority}")).ok()?;
    Host::parse(url.host_str()?.trim_end_matches('.')).ok()
}

pub async fn require_allowed_host(State(allowed): State<AllowedHosts>, request: Request, next: Next) -> Response {
    let authority = match request.headers().get(header::HOST) {
        Some(value) => Some(value.to_str().unwrap_or_default()),
        None => request.uri().host(),
    };
    // Only an HTTP/1.0 client omits the host, and no browser does.
    if authority.is_none_or(|authority| parse_host(authority).is_some_and(|host| allowed.contains(&host))) {
        return next.run(request).await;
    }
    let message = "tfchurn listens on a loopback address and does not accept this Host header. Use localhost or \
                  127.0.0.1, or set public_url in the config file to the URL that you use.\n";
    (StatusCode::FORBIDDEN, message).into_response()
}

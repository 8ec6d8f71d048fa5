//! One background runtime, and blocking HTTP calls on it.

use std::net::TcpListener;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder};
use tokio::runtime::Runtime;

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs `future` on the background runtime. Unlike `Runtime::block_on`, this works inside another runtime.
pub fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(future.await) });
    receiver.recv().expect("the background task panicked")
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl HttpResponse {
    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        let Ok(json) = serde_json::from_str(&self.body) else { panic!("not JSON ({}): {}", self.status, self.body) };
        json
    }
}

pub fn get_http_client() -> Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        // No connection pool, because another test's server may reuse the port.
        let builder = Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]);
        builder.timeout(Duration::from_secs(120)).build().unwrap()
    });
    CLIENT.clone()
}

/// Sends a request that was built with [`get_http_client`].
pub fn send_request(request: RequestBuilder) -> reqwest::Result<HttpResponse> {
    block_on(async move {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(HttpResponse { status, headers, body: response.text().await? })
    })
}

/// Sends a GET request. Returns `None` if the connection or the transfer fails.
pub fn try_http_get(url: &str) -> Option<HttpResponse> {
    send_request(get_http_client().get(url)).ok()
}

#[track_caller]
pub fn http_get(url: &str) -> HttpResponse {
    send_request(get_http_client().get(url)).unwrap()
}

/// Returns a port that is currently unused, for programs that cannot listen on port 0.
pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

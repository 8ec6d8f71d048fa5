//! Token authentication, and the response headers that keep a browser from running or loading foreign content.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum_extra::headers::authorization::{Basic, Bearer};
use axum_extra::headers::{Authorization, HeaderMapExt};
use subtle::ConstantTimeEq;
use tower_http::set_header::SetResponseHeaderLayer;

use crate::config::Secret;

/// Accepts `token` as a bearer token, or as the password of Basic authentication, which a browser can prompt for.
pub async fn require_token(State(token): State<Secret>, request: Request, next: Next) -> Response {
    let is_token =
        |actual: &str| !actual.is_empty() && actual.as_bytes().ct_eq(token.expose_secret().as_bytes()).into();
    let headers = request.headers();
    if headers.typed_get::<Authorization<Bearer>>().is_some_and(|bearer| is_token(bearer.token()))
        || headers.typed_get::<Authorization<Basic>>().is_some_and(|basic| is_token(basic.password()))
    {
        return next.run(request).await;
    }
    let challenges = [r#"Basic realm="tfchurn", charset="UTF-8""#, r#"Bearer realm="tfchurn""#];
    let headers = AppendHeaders(challenges.map(|challenge| (header::WWW_AUTHENTICATE, challenge)));
    let message = "Send TFCHURN_TOKEN as a bearer token, or as the password with any user name.\n";
    (StatusCode::UNAUTHORIZED, headers, message).into_response()
}

/// A handler may set its own value for any of these headers.
pub fn add_security_headers(router: Router) -> Router {
    let policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; \
                  base-uri 'none'; frame-ancestors 'none'";
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    headers.into_iter().fold(router, |router, (name, value)| {
        router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)))
    })
}

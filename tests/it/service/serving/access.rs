//! The Host check, and settings that would turn off authentication or alerts by mistake.

use super::*;

fn request_with_host(server: &Server, path: &str, host: &str) -> HttpResponse {
    send_request(get_http_client().get(server.get_url(path)).header("Host", host)).unwrap()
}

#[test]
fn a_loopback_listener_accepts_only_its_own_hosts_and_that_of_public_url() {
    let (_gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    let server = tfchurn.with_config("public_url: https://Tools.example.com/churn/").serve(&[SOURCE]);
    let allowed_hosts =
        [server.get_address(), "localhost", "LOCALHOST.:8080", "127.0.0.2:1", "[::1]:9464", "tools.example.com:443"];
    for host in allowed_hosts {
        assert_eq!(request_with_host(&server, "/metrics", host).status, 200, "{host}");
    }
    let other_hosts = ["rebind.example", "localhost.rebind.example", "127.0.0.1.rebind.example", "192.0.2.1", "[", ""];
    for (path, host) in itertools::iproduct!(["/", "/metrics", "/api/v1/summary"], other_hosts) {
        let response = request_with_host(&server, path, host);
        assert!(response.status == 403 && response.body.contains("set public_url"), "{path} as {host:?}: {response:?}");
    }
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(request_with_host(&server, probe, "rebind.example").status, 200, "{probe}");
    }
}

#[test]
fn only_a_loopback_listener_checks_the_host() {
    for (listen, expected) in [
        ("127.0.0.1:9464", true),
        ("[::1]:9464", true),
        ("[::ffff:127.0.0.1]:9464", true),
        ("0.0.0.0:9464", false),
        ("[::]:9464", false),
        ("192.0.2.1:9464", false),
    ] {
        let hosts = tfchurn::web::AllowedHosts::for_listener(listen.parse().unwrap(), listen, None);
        assert_eq!(hosts.is_some(), expected, "{listen}");
    }
}

#[test]
fn a_blank_token_is_an_error() {
    for token in ["", " \t\n"] {
        let tfchurn = Tfchurn::new().env("TFCHURN_TOKEN", token);
        tfchurn
            .run(&["serve", ".", "--listen", "127.0.0.1:0"])
            .assert_exit_code(2)
            .assert_contains("TFCHURN_TOKEN is set but blank");
    }
}

#[test]
fn a_mute_needs_a_matcher() {
    let (gcs, _) = start_bucket(build_recurring_history().list_versions());
    let scan_with = |mute: &str| {
        Tfchurn::with_emulator(&gcs)
            .with_config(&format!("mutes: [{{kind: drift, reason: known}}, {{{mute}}}]"))
            .scan(&[SOURCE])
    };
    for mute in ["reason: known", "reason: known, until: 2099-01-01", "reason: known, state: null"] {
        scan_with(mute).assert_exit_code(2).assert_contains("mutes[1] has no matcher");
    }
    scan_with("reason: known, state: '*'").assert_success();
}

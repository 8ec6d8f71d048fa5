//! The page in Chromium, and the endpoints beside it.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use axum::extract::Request;
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tfchurn::render::names::{format_resource_path, format_workspace_path};
use tfchurn_testkit::*;

use crate::sample::{MARKUP, serve_router};

const SHOP: &str = "gs://states/shop/default.tfstate";

struct Browser {
    client: Client,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    async fn start(is_dark: bool) -> Self {
        let (port, profile) = (find_free_port(), TempDir::new().unwrap());
        let url = format!("http://127.0.0.1:{port}");
        let mut driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")));
        driver.wait_for("chromedriver listened", |_| try_http_get(&format!("{url}/status")));
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        let mut args: Vec<String> = flags.split_whitespace().map(Into::into).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        args.push(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)));
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        // Chromium refuses to run as root with its sandbox.
        args.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let capabilities = [("goog:chromeOptions".into(), json!({"args": args}))].into_iter().collect();
        let client = ClientBuilder::new(HttpConnector::new()).capabilities(capabilities).connect(&url).await.unwrap();
        Self { client, _driver: driver, _profile: profile }
    }

    async fn eval(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), vec![]).await.unwrap()
    }

    /// One property of each element that matches.
    async fn get_properties(&self, selector: &str, property: &str) -> Value {
        self.eval(&format!("[...document.querySelectorAll({selector:?})].map(element => element.{property})")).await
    }

    async fn press_keys(&self, keys: &str) {
        self.client.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    async fn wait_for(&self, selector: &str) {
        self.client.wait().for_element(Locator::Css(selector)).await.unwrap();
    }

    async fn click(&self, selector: &str) {
        self.client.find(Locator::Css(selector)).await.unwrap().click().await.unwrap();
    }
}

fn start_server(tfchurn: impl FnOnce(Tfchurn) -> Tfchurn) -> (Gcs, Tfchurn, Server) {
    let gcs = Gcs::start();
    let mut shop = History::new("shop/default");
    shop.lock_holder = "<img src=x onerror=alert(2)>".into();
    gcs.load("states", shop.apply_replacements(MARKUP, 5).apply().list_versions());
    gcs.load("states", History::new("billing/default").apply_replacements("null_resource.hook", 40).list_versions());
    gcs.load("states", History::new("preview/default").apply_replacements("null_resource.seed", 4).list_versions());
    let tfchurn =
        tfchurn(Tfchurn::with_emulator(&gcs).with_config("mutes: [{state: '*/preview/*', reason: Torn down nightly}]"));
    let server = tfchurn.serve(&["gs://states"]);
    server.wait_for_summary("the backfill", |summary| {
        ["shop", "billing", "preview"]
            .iter()
            .all(|name| find_workspace(summary, &format!("{name}/default.tfstate"))["runs"].as_u64() > Some(0))
    });
    (gcs, tfchurn, server)
}

/// The server's URL under the path of a proxy that strips it.
fn start_proxy(server: &Server) -> String {
    let origin = server.get_url("");
    let forward = async move |request: Request| {
        let reply = get_http_client().get(format!("{origin}{}", request.uri())).send().await.unwrap();
        (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap())
    };
    serve_router(axum::Router::new().nest_service("/tools/churn", axum::routing::get(forward))) + "/tools/churn/"
}

#[tokio::test]
async fn the_keyboard_leads_from_the_fleet_to_a_resource_whose_address_is_markup() {
    let (_gcs, _tfchurn, server) = start_server(|tfchurn| tfchurn);
    let (home, browser) = (start_proxy(&server), Browser::start(false).await);
    browser.client.goto(&home).await.unwrap();
    assert_eq!(browser.get_properties("h1", "textContent").await, json!(["2 faults in 2 of 3 workspaces"]));
    assert_eq!(browser.get_properties("summary .address", "textContent").await, json!(["null_resource.hook", MARKUP]));
    assert_eq!(browser.eval("getComputedStyle(document.body).backgroundColor").await, "rgb(246, 247, 249)");

    browser.press_keys("j").await;
    browser.press_keys("j").await;
    browser.press_keys(&Key::Enter).await;
    assert_eq!(browser.get_properties("details", "open").await, json!([true, true]));
    browser.press_keys("/").await;
    browser.press_keys(&format!("SHOP 'r' <script>{}", &*Key::Enter)).await;
    browser.wait_for("input[value^=SHOP]").await;
    assert_eq!(browser.get_properties("summary .address", "textContent").await, json!([MARKUP]));

    browser.press_keys("j").await;
    browser.press_keys(&Key::Tab).await;
    browser.press_keys(&Key::Enter).await;
    browser.wait_for(".timeline").await;
    assert_eq!(browser.get_properties("h1", "textContent").await, json!([MARKUP]));
    assert_eq!(
        browser.get_properties(".timeline td:last-child", "textContent").await,
        json!(["<img src=x onerror=alert(2)>"; 4].to_vec())
    );

    browser.click(".crumbs a:last-child").await;
    let row = json!(["untouched", "replaced", "replaced", "replaced", "replaced", "untouched"]);
    assert_eq!(browser.get_properties(".grid td i", "className").await, row);
    assert!(browser.client.current_url().await.unwrap().as_str().starts_with(&format!("{home}workspace?")));

    for page in [String::new(), format_workspace_path(SHOP), format_resource_path(SHOP, MARKUP), "report".into()] {
        browser.client.goto(&format!("{home}{page}")).await.unwrap();
        assert!(browser.eval("document.body.textContent").await.as_str().unwrap().contains(MARKUP), "{page}");
        assert_eq!(browser.get_properties("body script, [onerror]", "outerHTML").await, json!([]), "{page}");
        let links = browser.get_properties("[href], [src]", "href ?? element.src").await;
        assert!(links.as_array().unwrap().iter().all(|link| link.as_str().unwrap().starts_with(&home)), "{links}");
    }
    browser.client.close().await.unwrap();
}

#[tokio::test]
async fn filters_mutes_and_earlier_runs_work_on_a_dark_phone() {
    let (_gcs, _tfchurn, server) = start_server(|tfchurn| tfchurn);
    let browser = Browser::start(true).await;
    browser.client.set_window_size(400, 800).await.unwrap();
    browser.client.goto(&server.get_url("/")).await.unwrap();
    assert_eq!(browser.eval("getComputedStyle(document.body).backgroundColor").await, "rgb(14, 17, 23)");
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").await, true);
    browser.click("option[value=muted]").await;
    browser.click("form button").await;
    browser.wait_for("option[value=muted][selected]").await;
    assert_eq!(browser.get_properties("summary .address", "textContent").await, json!(["null_resource.seed"]));
    assert!(browser.eval("document.body.innerText").await.as_str().unwrap().contains("Torn down nightly"));

    browser.client.goto(&server.get_url("/workspaces?q=billing")).await.unwrap();
    browser.click("tbody a").await;
    assert_eq!(browser.get_properties(".grid td i.replaced", "className").await.as_array().unwrap().len(), 30);
    browser.click("[rel=next]").await;
    assert_eq!(browser.get_properties(".grid td i.replaced", "className").await.as_array().unwrap().len(), 9);
    browser.client.close().await.unwrap();
}

#[test]
fn every_route_but_the_probes_requires_the_token() {
    let (_gcs, _tfchurn, server) = start_server(|tfchurn| tfchurn.env("TFCHURN_TOKEN", "CANARY:token"));
    let runs = format!("/api/v1/runs?state={SHOP}");
    for path in ["/", "/workspaces", "/report", "/page.css", "/metrics", "/api/v1/summary", &runs] {
        let request = || get_http_client().get(server.get_url(path));
        let statuses = [
            request(),
            request().bearer_auth("CANARY:toke"),
            request().basic_auth("CANARY:token", Some("")),
            request().bearer_auth("CANARY:token"),
            request().basic_auth("anyone", Some("CANARY:token")),
        ];
        assert_eq!(statuses.map(|request| send_request(request).unwrap().status), [401, 401, 401, 200, 200], "{path}");
    }
    assert!(http_get(&server.get_url("/")).headers["www-authenticate"].to_str().unwrap().starts_with("Basic"));
    assert_eq!(["/healthz", "/readyz"].map(|probe| http_get(&server.get_url(probe)).status), [200, 200]);
    assert!(!server.read_logs().contains("CANARY"));
}

#[test]
fn invalid_queries_get_a_page_and_no_value_is_shown() {
    let (_gcs, _tfchurn, server) = start_server(|tfchurn| tfchurn);
    for (path, status) in [
        ("/?page=99999999999999999999&kind=none&q=%ff".into(), 200),
        (format!("/{}&runs=0&page=7", format_workspace_path(SHOP)), 200),
        (format!("/{}", format_resource_path(SHOP, "null_resource.a")), 200),
        (format!("/{}", format_resource_path(SHOP, "")), 404),
        ("/workspace?state=%00".into(), 404),
        ("/resource".into(), 404),
        ("/places".into(), 404),
        ("/places?kind=recurring&state=gs://states/billing/default.tfstate&address=null_resource.hook".into(), 200),
        ("/api/v1/runs?state=gs://none".into(), 404),
    ] {
        let reply = server.get(&path);
        assert_eq!(reply.status, status, "{path}");
        assert!(reply.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
        assert!(!reply.body.contains("CANARY"), "{path}");
    }
    assert_eq!(server.get(&format!("/api/v1/runs?state={SHOP}")).parse_json().as_array().unwrap().len(), 6);
}

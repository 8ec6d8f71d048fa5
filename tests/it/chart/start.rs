//! The binary, started as the chart's pod would start it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tfchurn_testkit::{Gcs, History, Postgres, Server, Tfchurn, find_workspace, http_get};

use super::{CHART, Manifest, list_values_files};

fn get_string(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn the_binary_starts_with_the_pod_spec_of_each_values_file() {
    let gcs = Gcs::start();
    gcs.load(
        "example-state",
        History::new("state/shop/default").apply_replacements("null_resource.a", 4).list_versions(),
    );
    for values in list_values_files() {
        let manifest = Manifest::render(CHART, &["--values", &values]);
        let container = &manifest.get_pod_template()["spec"]["containers"][0];
        let mut tfchurn = Tfchurn::with_emulator(&gcs);

        // Volumes become directories of the test, and the port becomes a free one on loopback.
        let root = tfchurn.get_directory().display().to_string();
        let mounts: Vec<_> =
            container["volumeMounts"].as_array().unwrap().iter().map(|mount| get_string(&mount["mountPath"])).collect();
        mounts.iter().for_each(|mount| std::fs::create_dir_all(format!("{root}{mount}")).unwrap());
        let listen = format!("0.0.0.0:{}", container["ports"][0]["containerPort"]);
        let rewrite_for_test = |argument: &str| match mounts.iter().find(|mount| argument.contains(*mount)) {
            Some(mount) => argument.replacen(mount, &format!("{root}{mount}"), 1),
            None => argument.replace(&listen, "127.0.0.1:0"),
        };
        for (name, content) in manifest.get_object("ConfigMap")["data"].as_object().unwrap() {
            tfchurn.write_file(&format!("etc/tfchurn/{name}"), get_string(content));
        }

        let mut postgres = None;
        for variable in container["env"].as_array().unwrap() {
            let secret = &variable["valueFrom"]["secretKeyRef"];
            let value = match secret["name"].as_str().zip(secret["key"].as_str()) {
                None => rewrite_for_test(get_string(&variable["value"])),
                Some(("tfchurn-database", "url")) => postgres.insert(Postgres::start()).get_url(),
                Some(("tfchurn-token", "token") | ("tfchurn-fingerprint", "key")) => "0123456789abcdef".repeat(3),
                Some((name, key)) => {
                    let generated = manifest
                        .list_objects("Secret")
                        .find(|generated| generated["metadata"]["name"] == name)
                        .unwrap();
                    String::from_utf8(BASE64_STANDARD.decode(get_string(&generated["data"][key])).unwrap()).unwrap()
                }
            };
            tfchurn = tfchurn.env(get_string(&variable["name"]), value);
        }
        let args: Vec<_> =
            container["args"].as_array().unwrap().iter().map(|arg| rewrite_for_test(get_string(arg))).collect();
        let server = Server::start(&mut tfchurn.build_command(&Vec::from_iter(args.iter().map(String::as_str))));

        server
            .wait_for_summary(&values, |summary| find_workspace(summary, "shop/default.tfstate")["replacements"] == 3);
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            assert_eq!(
                http_get(&server.get_url(get_string(&container[probe]["httpGet"]["path"]))).status,
                200,
                "{values}: {probe}"
            );
        }
        let has_token = container["env"].to_string().contains("TFCHURN_TOKEN");
        assert_eq!(http_get(&server.get_url("/metrics")).status, if has_token { 401 } else { 200 }, "{values}");
        server.terminate().assert_success();
        // The pod's root is read-only, its home and working directory included.
        assert_eq!(tfchurn.get_directory().join("home").read_dir().unwrap().count(), 0, "{values}");
        assert!(tfchurn.get_directory().read_dir().unwrap().all(|entry| entry.unwrap().path().is_dir()), "{values}");
    }
}

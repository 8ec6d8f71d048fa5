//! Attribute values and sensitive keys never reach the output of `explain`.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};
use tfchurn_testkit::*;

use super::{HEREDOC_PLAN, explain_changes, run_explain};

#[test]
fn a_heredoc_inside_a_script_leaks_nothing_when_indentation_is_lost() {
    let tfchurn = Tfchurn::new();
    let flat = HEREDOC_PLAN.lines().map(str::trim_start).join("\n");
    for (end, _) in flat.match_indices('\n') {
        tfchurn.write_file("cut.txt", &flat[..end]);
        assert_no_secret(
            &flat[..end],
            &run_explain(&tfchurn, &["cut.txt", "--format", "json"]).assert_success().join_streams(),
        );
    }
    let writes_hcl = flat.replace("+ CANARYtoken3", "motd = <<-EOT\nwelcome\nEOT\n+ CANARYtoken3");
    let never_closed = flat.replace("welcome\nEOT\n", "");
    for text in [HEREDOC_PLAN.to_owned(), flat, writes_hcl, never_closed] {
        tfchurn.write_file("plan.txt", &text);
        for format in ["text", "json", "markdown"] {
            assert_no_secret(
                format,
                &run_explain(&tfchurn, &["plan.txt", "--format", format]).assert_success().join_streams(),
            );
        }
        let actual = explain_changes(&tfchurn, &["plan.txt"]);
        let actual = actual.iter().map(|change| json!([change["address"], change["action"], change["forced_by"]]));
        let expected =
            json!([["google_compute_instance.vm", "replace", ["script", "zone"]], ["null_resource.old", "delete", []]]);
        assert_eq!(actual.collect::<Value>(), expected, "{text}");
    }
}

#[test]
fn the_keys_of_a_sensitive_input_stay_hidden_in_its_output() {
    let configuration = r#"
        resource "terraform_data" "whole" {
          input            = sensitive({ CANARYkey = uuid() })
          triggers_replace = uuid()
        }
        resource "terraform_data" "part" {
          input            = { open = uuid(), closed = sensitive({ CANARYkey = uuid() }) }
          triggers_replace = uuid()
        }"#;
    let gcs = Gcs::start();
    let (tfchurn, terraform) =
        (Tfchurn::with_emulator(&gcs), Terraform::new(configuration).with_gcs_backend(&gcs, "states", "prod").init());
    (0..4).for_each(|_| drop(terraform.apply()));

    let saved = terraform.save_plan("saved");
    let write_output =
        |flag| tfchurn.write_file(&format!("plan{flag}"), terraform.run(&["show", flag, "saved"]).stdout);
    for plan in [saved, write_output("-json"), write_output("-no-color")] {
        let actual = explain_changes(&tfchurn, &[plan.to_str().unwrap()]);
        assert_eq!(actual.len(), 2);
        assert_no_secret(plan.to_str().unwrap(), &json!(actual).to_string());
        gcs.put("states", &format!("plans/{}", plan.file_name().unwrap().display()), fs::read(&plan).unwrap());
    }

    let postgres = Postgres::start();
    assert_no_secret(
        "a scan",
        &tfchurn.scan(&["gs://states", "--database", &postgres.get_url()]).assert_success().join_streams(),
    );
    // Few outputs show a path below `output`, but the stored facts have them all, in records of format 2.
    let (dump, blob) = (postgres.dump(), regex::Regex::new(r"x020[01][0-9a-f]+").unwrap());
    let unpacked = blob.find_iter(&dump).map(|hex| {
        let bytes =
            (1..hex.len()).step_by(2).map(|start| u8::from_str_radix(&hex.as_str()[start..start + 2], 16).unwrap());
        String::from_utf8_lossy(&tfchurn::store::records::read_body(&bytes.collect_vec()).unwrap()).into_owned()
    });
    let stored: String = unpacked.collect();
    assert!(stored.contains("output.open") && stored.contains("output.closed"));
    assert_no_secret("the database", &stored);
}

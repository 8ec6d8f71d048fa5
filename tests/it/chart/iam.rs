use std::fs;

use itertools::Itertools;
use serde_json::json;
use tfchurn_testkit::Terraform;

/// A plan that only creates resources sends no request to Google.
#[test]
fn the_example_grants_only_read_access() {
    let terraform = Terraform::new(&fs::read_to_string("examples/iam/main.tf").unwrap());
    terraform.write_file("variables.tf", &fs::read_to_string("examples/iam/variables.tf").unwrap());
    terraform
        .write_file("terraform.tfvars.json", &json!({"project": "example-project", "buckets": ["state"]}).to_string());
    let terraform = terraform.init();
    terraform.run(&["fmt", "-check", "-diff"]);
    terraform.save_plan("plan");

    let plan = terraform.run(&["show", "-json", "plan"]).parse_json();
    let resources = plan["planned_values"]["root_module"]["resources"].as_array().unwrap();
    assert_eq!(
        resources.iter().map(|resource| resource["type"].as_str().unwrap()).join(" "),
        "google_project_iam_custom_role google_service_account google_service_account_iam_member \
         google_storage_bucket_iam_member"
    );
    assert_eq!(resources[0]["values"]["permissions"], json!(["storage.objects.get", "storage.objects.list"]));
    assert_eq!(resources[2]["values"]["member"], "serviceAccount:example-project.svc.id.goog[tfchurn/tfchurn]");
}

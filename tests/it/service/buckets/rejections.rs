//! The advice for each cause of a 400 or 403.

use super::*;

const OBJECT_VIEWER: &str = "roles/storage.objectViewer";

/// Status, reason, a message like Google's, and the expected advice.
const CASES: [(u16, &str, &str, &str); 13] = [
    (403, "forbidden", "billing@example.com does not have storage.objects.get access. CANARY-1", OBJECT_VIEWER),
    (403, "insufficientPermissions", "CANARY-1", OBJECT_VIEWER),
    (403, "accountDisabled", "CANARY-1", "billing is disabled"),
    (403, "UserProjectAccountProblem", "CANARY-1", "billing is disabled"),
    (400, "required", "Bucket is a requester pays bucket. CANARY-1", "the bucket is Requester Pays"),
    (400, "userProjectInvalid", "CANARY-1", "set-quota-project"),
    (403, "forbidden", "CANARY-1 does not have serviceusage.services.use access.", "set-quota-project"),
    (403, "vpcServiceControls", "CANARY-1", "VPC Service Controls"),
    (403, "forbidden", "Permission denied on Cloud KMS key. CANARY-1", "cryptoKeyEncrypterDecrypter"),
    (400, "cloudKmsDisabledKey", "CANARY-1", "Enable the key version"),
    (403, "accessNotConfigured", "CANARY-1", "gcloud services enable"),
    (403, "forbidden", "Provided scope(s) are not authorized. CANARY-1", "access scope"),
    (403, "countryBlocked", "CANARY-1", "audit logs"),
];

#[track_caller]
fn assert_advice(operation: Operation, failure: InjectedFailure, expected: &str) -> Output {
    let (gcs, tfchurn) = start_bucket(build_recurring_history().list_versions());
    gcs.inject_failures(move |request| (request.operation == operation).then_some(failure));
    let output = tfchurn.scan(&[SOURCE]).assert_exit_code(2).assert_contains(expected);
    assert_eq!(output.join_streams().contains(OBJECT_VIEWER), expected == OBJECT_VIEWER, "{output}");
    assert_no_secret("the problem", &output.join_streams());
    output
}

#[test]
fn listings_and_downloads_show_the_reason_and_its_advice() {
    for (operation, (status, reason, message, advice)) in
        itertools::iproduct!([Operation::List, Operation::Read], CASES)
    {
        assert_advice(operation, InjectedFailure::JsonError { status, reason, message }, advice)
            .assert_contains(&format!("HTTP {status}, reason {reason}"));
    }
}

#[test]
fn a_plain_text_error_is_classified_by_its_message() {
    for (body, advice) in [
        ("Permission &#39;storage.objects.get&#39; denied. CANARY-1", OBJECT_VIEWER),
        ("The billing account is closed. CANARY-1", "billing is disabled"),
        ("<html>Blocked by CANARY-proxy</html>", "check any proxy"),
    ] {
        assert_advice(Operation::Read, InjectedFailure::TextError { status: 403, body }, advice);
    }
}

#[test]
fn a_reason_that_is_not_an_identifier_is_not_shown() {
    let failure = InjectedFailure::JsonError { status: 403, reason: "\u{1b}[2J<b>CANARY-1", message: "" };
    assert_advice(Operation::List, failure, "(HTTP 403)");
}

//! The stored format is stable, rejects what it cannot decode, and reads what released builds wrote.

use std::fmt::Debug;
use std::{env, fs, io};

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};
use tfchurn::store::records::{self, Decode, DecodeError, Encode, v1};
use tfchurn_analysis::diagnose::{Diagnosis, Evidence};
use tfchurn_analysis::facts::state::{Delta, Snapshot, StateFacts};
use tfchurn_analysis::facts::{FingerprintKey, PlanMatchKeys, PlanRecord, Side, ValueDigest};
use tfchurn_analysis::history::SkipReason;
use tfchurn_analysis::summary::RunRecord;
use tfchurn_formats::Address;
use tfchurn_formats::config::Location;
use tfchurn_testkit::get_fixtures_directory;

fn encode_v1(value: &Value) -> Vec<u8> {
    zstd::encode_all(&rmp_serde::to_vec(value).unwrap()[..], 1).unwrap()
}

/// Returns a blob from `format-1.json`, whose samples have every field and variant of format 1 between them.
fn load_v1_sample(name: &str) -> Vec<u8> {
    let samples: Value =
        serde_json::from_slice(&fs::read(get_fixtures_directory().join("records/format-1.json")).unwrap()).unwrap();
    encode_v1(&samples[name])
}

fn assert_round_trip<T: Encode + Decode + PartialEq + Debug>(value: &T) {
    assert_eq!(&records::decode::<T>(&records::encode(value)).unwrap(), value);
}

/// Compares `value` with the committed record `name`. With `TFCHURN_ADD_GOLDEN=1`, a missing record is created.
fn assert_golden<T: Encode + Decode + PartialEq + Debug>(name: &str, value: &T) {
    let (path, actual) =
        (get_fixtures_directory().join(format!("records/format-2/{name}.bin")), records::encode(value));
    if env::var_os("TFCHURN_ADD_GOLDEN").is_some() && !path.exists() {
        fs::write(&path, &actual).unwrap();
    }
    let expected = fs::read(path).unwrap();
    assert_eq!(&records::decode::<T>(&expected).unwrap(), value, "{name}");
    // Another release of zstd may compress the same body differently.
    assert_eq!(records::read_body(&actual), records::read_body(&expected), "{name}");
}

#[test]
fn every_field_and_variant_has_stable_bytes() {
    let ledger = v1::decode_ledger([load_v1_sample("ledger")]).unwrap();
    let states: Vec<StateFacts> = ledger.states.into_iter().filter_map(|entry| entry.facts.ok()).collect();
    assert_golden("state-facts", &states);
    assert_golden("compacted-totals", &ledger.header.compacted.unwrap());
    assert_golden("snapshot", &v1::decode::<Snapshot>(&load_v1_sample("snapshot")).unwrap());
    assert_golden("plans", &v1::decode::<Vec<PlanRecord>>(&load_v1_sample("plans")).unwrap());
    assert_golden("match-keys", &v1::decode::<PlanMatchKeys>(&load_v1_sample("match_keys")).unwrap());
    let evidence = vec![Evidence::Recorded { sentence: "`a` changes.".into(), attribute: Some("a".into()) }];
    assert_golden("edited-diagnosis", &Diagnosis { evidence, is_edited: true, ..Diagnosis::default() });
}

#[test]
fn fingerprints_are_stable() {
    let key = FingerprintKey::from_secret(b"test");
    let texts = ["projects/p/subnetworks/Edge", "user:Ann@example.com", "a\r\nb", "sh /home/ann/Run.sh"];
    let digests = Vec::from(texts.map(|text| ValueDigest::compute(text, &key)));
    let instance_fingerprint = key.compute_instance_fingerprint(&Address::parse("null_resource.a").unwrap(), "1");
    assert_golden("fingerprints", &(digests, instance_fingerprint));
}

#[test]
fn invalid_records_have_named_errors() {
    fn get_error<T: Decode + Debug>(record: &[u8]) -> String {
        records::decode::<T>(record).unwrap_err().to_string()
    }
    let newer = "format version 3 is newer than the supported 2; upgrade tfchurn";
    for (actual, expected) in [
        (get_error::<u64>(&[3, 0, 1]), newer),
        (get_error::<u64>(&encode_v1(&json!(1))), "format version 1 was not migrated to 2"),
        (get_error::<u64>(&[]), "expected a record header"),
        (get_error::<u64>(&[2, 0, 1, 1]), "expected the end of the record"),
        (get_error::<Delta>(&[2, 0, 0x81, 9, 1]), "unknown field 9 in Delta"),
        (get_error::<Delta>(&[2, 0, 0x80]), "missing field 1 in Delta"),
        (get_error::<Delta>(&[2, 0, 0x81, 4, 0xa1, b'x']), "expected bool, at field 4 in Delta"),
        (get_error::<Side>(&[2, 0, 9]), "unknown variant 9 in Side"),
        (get_error::<Side>(&[2, 0, 4]), "wrong field count of variant 4 in Side"),
        (get_error::<Vec<Delta>>(&[2, 0, 0xdd, 0xff, 0xff, 0xff, 0xff]), "expected an array"),
    ] {
        assert_eq!(actual, expected);
    }
}

#[test]
fn a_truncated_or_corrupt_compressed_record_is_an_error() {
    let snapshot: Snapshot = v1::decode(&load_v1_sample("snapshot")).unwrap();
    let record = records::encode(&snapshot);
    assert_eq!((record[1], records::encode(&1_u64)), (1, vec![2, 0, 1]), "only the large record is compressed");
    for index in 0..record.len() {
        assert!(records::decode::<Snapshot>(&record[..index]).is_err(), "length {index}");
        let mut corrupt = record.clone();
        corrupt[index] ^= 1;
        assert!(!records::decode::<Snapshot>(&corrupt).is_ok_and(|decoded| decoded != snapshot), "byte {index}");
    }
    assert_round_trip(&snapshot);
}

#[test]
fn format_1_summaries_runs_and_locks_decode() {
    let workspace = v1::decode_summary(&load_v1_sample("summary")).unwrap();
    assert_eq!((workspace.activity, workspace.resources.len()), (vec![(1_700_000_000, 2)], 1));
    assert_eq!(v1::decode::<Vec<RunRecord>>(&load_v1_sample("runs")).unwrap().len(), 2);
    let locks = v1::decode_ledger([load_v1_sample("ledger")]).unwrap().locks;
    assert_eq!((locks.len(), locks.iter().filter(|entry| entry.lock.is_ok()).count()), (8, 4));
    let error = v1::decode::<Delta>(&encode_v1(&json!({"adress": "a.b"})));
    assert_eq!(error, Err(DecodeError::Schema("unknown field adress in Delta".into())));
}

#[test]
fn later_format_1_pages_amend_earlier_ones() {
    let entry = |generation: i64, reason: &str| json!({"generation": generation, "created": 7, "baseline": false, "facts": {"Err": reason}});
    let pages = [
        json!({"states": [entry(2, "Refused")], "locks": [], "since": 5, "thinned_through": 9, "horizon": 8}),
        json!({"states": [entry(2, "Gone"), entry(1, "Refused")], "locks": [], "since": 6, "deleted_at": 10}),
    ];
    let v1::Ledger { header, states, .. } = v1::decode_ledger(pages.iter().map(encode_v1)).unwrap();
    let actual: Vec<_> = states.into_iter().map(|entry| (entry.sequence, entry.facts.unwrap_err())).collect();
    assert_eq!(actual, [(1, SkipReason::Disallowed), (2, SkipReason::NotFound)]);
    let times = [header.since, header.thinned_through, header.read_watermark, header.deleted_at];
    assert_eq!(times, [Some(5), Some(9), None, Some(10)]);
}

#[test]
fn format_1_decoders_redact_module_sources() {
    let module = "https://artifacts.example.com/CANARY9fK2mQ7xLp/job.zip";
    let line = ".terraform/modules/job/CANARY9fK2mQ7xLp/main.tf:1";
    let location: Location = v1::decode(&encode_v1(&json!({"line": line, "module": module}))).unwrap();
    let edited = "It has been edited since, but the fault holds until a run leaves the resource alone.";
    let stored = json!({
        "cause": null, "confidence": null, "root": null, "forced_by": [], "intended": false, "source": line,
        "module": module, "evidence": [format!("It is set at `{line}`."), edited],
        "fix": {"summary": format!("The line is in the module `{module}`."), "hcl": null},
    });
    let diagnosis: Diagnosis = v1::decode(&encode_v1(&stored)).unwrap();
    assert!(diagnosis.is_edited);
    for actual in [format!("{location:?}"), format!("{diagnosis:?}")] {
        assert!(!actual.contains("CANARY") && actual.contains("artifacts.example.com"), "{actual}");
    }
}

#[tokio::test]
async fn every_blob_of_a_released_database_decodes_and_round_trips() {
    let mut database = tempfile::NamedTempFile::new().unwrap();
    let archive = fs::File::open(get_fixtures_directory().join("released/38cc3b5/sqlite.db.gz")).unwrap();
    io::copy(&mut GzDecoder::new(archive), &mut database).unwrap();
    let mut connection = SqliteConnection::connect(&format!("sqlite://{}", database.path().display())).await.unwrap();
    let mut check_blobs = async |query: &'static str, check: fn(&[u8])| {
        let blobs: Vec<Vec<u8>> = sqlx::query_scalar(query).fetch_all(&mut connection).await.unwrap();
        assert!(!blobs.is_empty(), "{query}");
        blobs.iter().for_each(|blob| check(blob));
    };
    fn check_record<T: Encode + Decode + Decode<v1::V1> + PartialEq + Debug>(blob: &[u8]) {
        assert_round_trip(&v1::decode::<T>(blob).unwrap());
    }
    check_blobs("SELECT document FROM plans", check_record::<PlanRecord>).await;
    check_blobs("SELECT clues FROM plans", check_record::<PlanMatchKeys>).await;
    check_blobs("SELECT snapshot FROM heads WHERE snapshot IS NOT NULL", check_record::<Snapshot>).await;
    check_blobs("SELECT runs FROM summaries", |blob| drop(v1::decode::<Vec<RunRecord>>(blob).unwrap())).await;
    check_blobs("SELECT summary FROM summaries", |blob| {
        assert_round_trip(&v1::decode_summary(blob).unwrap().resources);
    })
    .await;
    check_blobs("SELECT entries FROM ledger", |blob| {
        let ledger = v1::decode_ledger([blob]).unwrap();
        assert_round_trip(&ledger.header.compacted);
        ledger.states.iter().flat_map(|entry| &entry.facts).for_each(assert_round_trip);
    })
    .await;
    connection.close().await.unwrap();
}

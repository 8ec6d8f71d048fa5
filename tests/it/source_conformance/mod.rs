//! The contract of `Source`, tested against every backend.
//!
//! A new backend adds one function to `fixtures.rs`, and one call of `run_suite!` at the end of this file.

mod fixtures;

use tfchurn::source::poll::{KnownWorkspaces, PollOptions, PollResult, SweepState, poll_source};
use tfchurn::source::{BufferPool, FetchError, ListFilter, ListMode, Selection, Source, SourceListing, Version};
use tfchurn_testkit as testkit;

use fixtures::{EPOCH, Event, Fixture, to_millis};

const STATE: &str = "prod/default.tfstate";

fn select_all(source: &dyn Source) -> Selection {
    Selection { sources: [source.url().to_owned()].into(), ..Selection::default() }
}

async fn list_objects(source: &dyn Source, mode: ListMode) -> SourceListing {
    source.list(mode, ListFilter { selection: &select_all(source), is_known_state: &|_| false }).await.unwrap()
}

async fn read_text(source: &dyn Source, url: &str, version: &Version, max_bytes: Option<u64>) -> String {
    String::from_utf8(source.read(url, version, max_bytes, &BufferPool::default()).await.unwrap()).unwrap()
}

async fn versions_are_listed_oldest_first_with_their_end_times(fixture: Fixture) {
    let texts = ["first", "the second", "3", "", "fifth"];
    (0..).zip(texts).for_each(|(second, text)| fixture.write(second, STATE, text));
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));
    let states = &list_objects(&*source, ListMode::AllVersions).await.workspaces[&url].states;

    assert_eq!(states.len(), texts.len());
    assert!(states.is_sorted_by(|a, b| a.sort_key() < b.sort_key()));
    for ((second, text), version) in (0..).zip(texts).zip(states) {
        let expected_end = (second < 4).then(|| to_millis(second + 1));
        assert_eq!(
            (version.created, version.ended, version.size),
            (to_millis(second), expected_end, text.len() as u64)
        );
        assert_eq!(read_text(&*source, &url, version, None).await, text);
        assert!(source.format_version_id(&version.id).contains(version.id.as_str()));
    }
}

async fn versions_with_equal_times_keep_their_order(fixture: Fixture) {
    for (microsecond, text) in (0..).zip(["a", "b", "c"]) {
        (fixture.apply_event)(EPOCH * 1000 + microsecond, Event::Write { name: STATE, bytes: text.as_bytes() });
    }
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));
    let states = source.list_workspace(&url).await.unwrap().states;
    assert!(states.is_sorted_by(|a, b| a.sort_key() < b.sort_key()));
    for (index, text) in ["a", "b", "c"].into_iter().enumerate() {
        assert_eq!(read_text(&*source, &url, &states[index], None).await, text);
    }
}

async fn ids_are_unique_and_stable_across_listings(fixture: Fixture) {
    (0..3).for_each(|second| fixture.write(second, STATE, "same bytes"));
    let url = fixture.get_url(STATE);
    let list_ids = async || {
        let states = fixture.open_source("").list_workspace(&url).await.unwrap().states;
        Vec::from_iter(states.into_iter().map(|version| version.id))
    };
    let before = list_ids().await;
    fixture.apply(3, Event::ExpireOldest { name: STATE });
    fixture.write(4, STATE, "same bytes");
    let after = list_ids().await;

    assert_eq!(after[..2], before[1..]);
    assert!(before[0] != before[1] && before[1] != before[2] && !before.contains(&after[2]));
}

async fn each_lock_is_an_operation(fixture: Fixture) {
    fixture.lock(0, STATE, "alice@laptop");
    fixture.write(1, STATE, "{}");
    fixture.apply(2, Event::Unlock { state_name: STATE });
    fixture.lock(5, STATE, "bob@runner");
    fixture.write(6, "prod/default2.tfstate", "{}");
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));
    let listing = list_objects(&*source, ListMode::AllVersions).await;

    assert!(listing.other_objects.is_empty(), "{listing:?}");
    assert_eq!(listing.workspaces[&fixture.get_url("prod/default2.tfstate")].operations, []);
    let [finished, running] = &listing.workspaces[&url].operations[..] else { panic!("{listing:?}") };
    assert_eq!((finished.started, running.started, running.ended), (to_millis(0), to_millis(5), None));
    // An estimated end is after the operation's last write, and no later than the start of the next operation.
    let (earliest_end, latest_end) = if fixture.records_deletions { (2, 2) } else { (1, 5) };
    assert!((to_millis(earliest_end)..=to_millis(latest_end)).contains(&finished.ended.unwrap()));
    assert_ne!(finished.id, running.id);
    assert_eq!(source.read_operation(&url, finished).await.unwrap().who, "alice@laptop");
    assert_eq!(source.read_operation(&url, running).await.unwrap().who, "bob@runner");
}

async fn a_malformed_or_oversized_lock_is_undecodable(fixture: Fixture) {
    fixture.write(0, STATE, "{}");
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));
    let padded_lock = [testkit::build_lock_json("OperationTypePlan", "ci", 0), vec![b' '; 1 << 20]].concat();
    for (second, bytes) in [(1, &b"not JSON"[..]), (3, &padded_lock)] {
        fixture.apply(second, Event::Lock { state_name: STATE, bytes });
        fixture.apply(second + 1, Event::Unlock { state_name: STATE });
        let operation = source.list_workspace(&url).await.unwrap().operations.pop().unwrap();
        let result = source.read_operation(&url, &operation).await;
        assert!(matches!(result, Err(FetchError::Undecodable(_))), "{result:?}");
    }
}

async fn all_ways_to_list_agree(fixture: Fixture) {
    fixture.write(0, STATE, "old");
    fixture.lock(1, STATE, "ci");
    fixture.write(2, STATE, "live");
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));
    let expected = &list_objects(&*source, ListMode::AllVersions).await.workspaces[&url];

    let mut single = source.list_workspace(&url).await.unwrap();
    source.refresh_operations(&url, &mut single).await.unwrap();
    assert_eq!((&single.states, &single.operations), (&expected.states, &expected.operations));
    let live = &list_objects(&*source, ListMode::LiveOnly).await.workspaces[&url];
    assert_eq!(live.states.last().unwrap().id, expected.states[1].id);
    assert_eq!(live.operations.last().unwrap().id, expected.operations[0].id);
    assert_eq!(source.list_workspace(&fixture.get_url("missing.tfstate")).await.unwrap().count_entries(), 0);
}

async fn the_live_version_and_lock_are_read_directly(fixture: Fixture) {
    fixture.write(0, STATE, "old");
    fixture.lock(1, STATE, "alice@laptop");
    fixture.write(2, STATE, "live");
    let (source, url) = (fixture.open_source(STATE), fixture.get_url(STATE));

    assert_eq!(read_text(&*source, &url, &source.get_live_version(&url).await.unwrap(), None).await, "live");
    assert_eq!(source.read_live_lock(&url).await.unwrap().who, "alice@laptop");
    fixture.apply(3, Event::Unlock { state_name: STATE });
    assert_eq!(source.read_live_lock(&url).await, None);
    assert!(fixture.open_source("").get_live_version(&fixture.get_url("missing.tfstate")).await.is_err());
}

async fn a_ranged_read_returns_the_first_bytes(fixture: Fixture) {
    fixture.write(0, "run.log", "0123456789");
    let (source, url) = (fixture.open_source(""), fixture.get_url("run.log"));
    let version = &list_objects(&*source, ListMode::AllVersions).await.other_objects[&url][0];
    for (max_bytes, expected) in [(1, "0"), (4, "0123"), (10, "0123456789"), (1 << 20, "0123456789")] {
        assert_eq!(read_text(&*source, &url, version, Some(max_bytes)).await, expected);
    }
}

async fn a_version_that_expired_after_the_listing_is_not_found(fixture: Fixture) {
    fixture.write(0, STATE, "old");
    fixture.write(1, STATE, "live");
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));
    let states = source.list_workspace(&url).await.unwrap().states;
    fixture.apply(2, Event::ExpireOldest { name: STATE });

    let result = source.read(&url, &states[0], None, &BufferPool::default()).await;
    assert!(matches!(result, Err(FetchError::NotFound)), "{result:?}");
    assert_eq!(read_text(&*source, &url, &states[1], None).await, "live");
}

async fn a_deleted_object_has_no_live_version(fixture: Fixture) {
    fixture.write(0, STATE, "{}");
    fixture.apply(7, Event::Delete { name: STATE });
    let (source, url) = (fixture.open_source(""), fixture.get_url(STATE));

    let end_times = Vec::from_iter(source.list_workspace(&url).await.unwrap().states.iter().map(|state| state.ended));
    assert_eq!(end_times, Vec::from_iter(fixture.records_deletions.then_some(Some(to_millis(7)))));
    assert!(list_objects(&*source, ListMode::LiveOnly).await.workspaces.is_empty());
    assert!(source.get_live_version(&url).await.is_err());
}

async fn a_prefix_matches_whole_path_segments(fixture: Fixture) {
    for name in [STATE, "prod/run.log", "prod/default.tfstate2", "production/default.tfstate", "prod-2.log"] {
        fixture.write(0, name, "{}");
    }
    fixture.lock(1, STATE, "ci");
    let all_others = &["prod/default.tfstate2", "prod/run.log"][..];
    for (prefix, expected_others) in [("prod", all_others), ("prod/", all_others), (STATE, &[])] {
        let listing = list_objects(&*fixture.open_source(prefix), ListMode::AllVersions).await;
        assert_eq!(Vec::from_iter(listing.workspaces.keys()), [&fixture.get_url(STATE)], "{prefix}");
        assert_eq!(listing.workspaces[&fixture.get_url(STATE)].operations.len(), 1, "{prefix}");
        let expected_urls = Vec::from_iter(expected_others.iter().map(|name| fixture.get_url(name)));
        assert_eq!(Vec::from_iter(listing.other_objects.into_keys()), expected_urls, "{prefix}");
    }
}

async fn the_filter_selects_objects_and_names_states(fixture: Fixture) {
    for name in ["state-without-suffix", "preview/default.tfstate", "preview/run.log"] {
        fixture.write(0, name, "{}");
        fixture.lock(1, name, "ci");
    }
    let (source, url) = (fixture.open_source(""), fixture.get_url("state-without-suffix"));
    let selection = Selection { exclude: vec!["preview/*".parse().unwrap()], ..select_all(&*source) };
    let filter = ListFilter { selection: &selection, is_known_state: &|candidate| candidate == url };
    let listing = source.list(ListMode::AllVersions, filter).await.unwrap();

    assert_eq!((listing.workspaces.len(), listing.other_objects.len()), (1, 0), "{listing:?}");
    assert_eq!((listing.workspaces[&url].states.len(), listing.workspaces[&url].operations.len()), (1, 1));
}

async fn unusual_object_names_round_trip(fixture: Fixture) {
    let stems =
        ["a b", "a+b", "a%20b", "100%", "q?x=1&y", "a#b", "a@1", "env:/dev/app", "größe/日本", "\"<a>'", "a\\b"];
    let names = stems.map(|stem| format!("{stem}.tfstate"));
    for name in &names {
        fixture.lock(0, name, name);
        fixture.write(1, name, name);
    }
    let source = fixture.open_source("");
    let listing = list_objects(&*source, ListMode::AllVersions).await;
    assert_eq!(listing.workspaces.len(), names.len(), "{listing:?}");
    for name in &names {
        let url = fixture.get_url(name);
        let workspace = source.list_workspace(&url).await.unwrap();
        assert_eq!(workspace.states, listing.workspaces[&url].states);
        assert_eq!(source.get_live_version(&url).await.unwrap().id, workspace.states[0].id);
        assert_eq!(read_text(&*source, &url, &workspace.states[0], None).await, *name);
        assert_eq!(source.read_operation(&url, &workspace.operations[0]).await.unwrap().who, *name);
    }
}

async fn a_poll_reports_only_changes(fixture: Fixture) {
    for name in [STATE, "dev.tfstate", "run.log"] {
        fixture.write(0, name, "{}");
    }
    let source = fixture.open_source("");
    let selection = select_all(&*source);
    let (mut known, mut sweep_state) = (KnownWorkspaces::default(), SweepState::default());
    let mut poll = async || {
        let options = PollOptions { sweep_every: 12, interval: 1000, max_age: None };
        let result = poll_source(&*source, &selection, &known, sweep_state, options).await.unwrap();
        known
            .extend(result.changed_workspaces.iter().map(|changed| (changed.state_url.clone(), Some(changed.digests))));
        sweep_state = result.sweep_state;
        result
    };
    let summarize = |result: &PollResult| {
        let entry_counts = result.changed_workspaces.iter().map(|changed| changed.listing.count_entries());
        (Vec::from_iter(entry_counts), result.other_objects.has_changed)
    };

    let first = poll().await;
    assert_eq!(summarize(&first), (vec![1, 1], true));
    let [(log_url, log_version)] = &first.other_objects.diff(&[], &*source, &selection).added[..] else { panic!() };
    let known_objects = [(log_url.clone(), log_version.id.clone())];
    assert_eq!(summarize(&poll().await), (vec![], false));

    fixture.lock(1, STATE, "ci");
    assert_eq!(summarize(&poll().await), (vec![2], false));
    fixture.apply(2, Event::Unlock { state_name: STATE });
    assert_eq!(summarize(&poll().await), (vec![2], false));

    fixture.apply(3, Event::ExpireOldest { name: "dev.tfstate" });
    fixture.apply(3, Event::ExpireOldest { name: "run.log" });
    let last = poll().await;
    assert_eq!(summarize(&last), (vec![0], true));
    assert_eq!(last.other_objects.diff(&known_objects, &*source, &selection).removed, known_objects);
    assert_eq!(summarize(&poll().await), (vec![], false));
}

/// Defines the module `$backend`, with one test for each function above.
macro_rules! run_suite {
    ($backend:ident, $create_fixture:ident) => {
        run_suite!($backend, $create_fixture:
            versions_are_listed_oldest_first_with_their_end_times,
            versions_with_equal_times_keep_their_order,
            ids_are_unique_and_stable_across_listings,
            each_lock_is_an_operation,
            a_malformed_or_oversized_lock_is_undecodable,
            all_ways_to_list_agree,
            the_live_version_and_lock_are_read_directly,
            a_ranged_read_returns_the_first_bytes,
            a_version_that_expired_after_the_listing_is_not_found,
            a_deleted_object_has_no_live_version,
            a_prefix_matches_whole_path_segments,
            the_filter_selects_objects_and_names_states,
            unusual_object_names_round_trip,
            a_poll_reports_only_changes
        );
    };
    ($backend:ident, $create_fixture:ident: $($test:ident),+) => {
        mod $backend {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::fixtures::$create_fixture()).await;
            })+
        }
    };
}

run_suite!(gcs, create_gcs_fixture);
run_suite!(directory, create_directory_fixture);

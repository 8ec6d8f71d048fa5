//! States. The reader skips the bytes that a version shares with the one before, which must not change what it reads.

#![no_main]

use tfchurn_formats::state::{Instance, State};

fn describe_instances(state: &State<Instance>) -> Vec<impl PartialEq + std::fmt::Debug> {
    let mut instances: Vec<_> = state.instances().collect();
    instances.sort_by_key(|instance| (&instance.address, instance.is_deposed));
    instances
        .into_iter()
        .map(|instance| {
            (instance.address.clone(), instance.is_deposed, instance.is_tainted, instance.attributes.clone())
        })
        .collect()
}

// Two versions, with a zero byte between them.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |previous: &State<Instance>, previous_bytes: &[u8], bytes: &[u8]| {
        previous.read_next(previous_bytes, bytes, &mut |instance| instance).map(|(state, _)| state).ok()
    };
    let mut versions = bytes.splitn(2, |&byte| byte == 0);
    let first = versions.next().unwrap_or_default();
    let second = versions.next().unwrap_or(first);
    let Some(previous) = read(&State::default(), b"", first) else { return };
    let (full, incremental) = (read(&State::default(), b"", second), read(&previous, first, second));
    assert_eq!(full.as_ref().map(describe_instances), incremental.as_ref().map(describe_instances));
});

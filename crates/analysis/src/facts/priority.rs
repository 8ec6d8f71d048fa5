//! Chooses the attribute paths to keep when a change has more than its cap.

use foldhash::HashMap;

use super::roles;

/// Keeps the `limit` most significant of `items`, in their original order.
///
/// `get_rank` takes precedence, lowest first. Within a rank, arguments come before labels and labels before the
/// provider's copies of them. Maps are interleaved, so that a large one does not displace the others.
pub fn retain_significant<T, R: Ord>(
    items: &mut Vec<T>,
    limit: usize,
    get_path: impl Fn(&T) -> &str,
    mut get_rank: impl FnMut(&T) -> R,
) {
    if items.len() <= limit {
        return;
    }
    let mut sibling_counts: HashMap<String, usize> = HashMap::default();
    let sort_keys = items.iter().enumerate().map(|(index, item)| {
        let path = get_path(item);
        let mut parent = roles::strip_indexes(path);
        parent.truncate(parent.find('[').or(parent.rfind('.')).unwrap_or(parent.len()));
        let depth = parent.matches('.').count() + usize::from(parent != path);
        let sibling_count = sibling_counts.entry(parent).or_default();
        *sibling_count += 1;
        let is_label = depth > 0 && roles::is_label_or_description(path);
        (get_rank(item), roles::is_label_copy(path), is_label, *sibling_count, depth, index)
    });
    let mut sort_keys: Vec<_> = sort_keys.collect();
    sort_keys.select_nth_unstable(limit);
    let mut is_kept = vec![false; items.len()];
    sort_keys[..limit].iter().for_each(|(.., index)| is_kept[*index] = true);
    let mut is_kept = is_kept.into_iter();
    items.retain(|_| is_kept.next() == Some(true));
    items.shrink_to_fit();
}

//! Compares the name of a plan's object with the names of states.

use foldhash::{HashMap, HashSet};

/// Words that do not distinguish one workspace from another.
const STOP_WORDS: [&str; 7] = ["tfstate", "state", "states", "terraform", "tofu", "tf", "default"];

/// `url` up to the first dot of its last segment. The files of one run differ only in what follows.
pub fn get_stem(url: &str) -> &str {
    let name_start = url.rfind('/').map_or(0, |slash| slash + 1);
    &url[..url[name_start..].find('.').map_or(url.len(), |dot| name_start + dot)]
}

/// `url` up to its last slash.
pub fn get_directory(url: &str) -> &str {
    url.rsplit_once('/').map_or(url, |(directory, _)| directory)
}

fn split_words(text: &str) -> impl Iterator<Item = String> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// The words of each state's path that distinguish it from other states.
pub struct NameIndex {
    word_counts: Vec<usize>,
    workspaces_by_word: HashMap<String, Vec<usize>>,
}

impl NameIndex {
    pub fn new<'a>(state_urls: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let mut word_counts = vec![0; state_urls.len()];
        let mut workspaces_by_word: HashMap<String, Vec<usize>> = HashMap::default();
        for (index, url) in state_urls.enumerate() {
            let path = url.split_once("://").and_then(|(_, rest)| rest.split_once('/')).map_or(url, |(_, path)| path);
            for word in split_words(path).filter(|word| !STOP_WORDS.contains(&word.as_str())).collect::<HashSet<_>>() {
                workspaces_by_word.entry(word).or_default().push(index);
            }
        }
        workspaces_by_word.retain(|_, indexes| word_counts.len() == 1 || indexes.len() < word_counts.len());
        workspaces_by_word.values().flatten().for_each(|index| word_counts[*index] += 1);
        Self { word_counts, workspaces_by_word }
    }

    /// By workspace index, how many of its distinguishing words occur in `name`. Workspaces with none are left out.
    pub fn count_shared_words(&self, name: &str) -> HashMap<usize, usize> {
        let mut counts = HashMap::default();
        let words: HashSet<String> = split_words(name).collect();
        for index in words.iter().filter_map(|word| self.workspaces_by_word.get(word)).flatten() {
            *counts.entry(*index).or_default() += 1;
        }
        counts
    }

    pub fn get_word_count(&self, workspace_index: usize) -> usize {
        self.word_counts[workspace_index]
    }
}

//! The folder that Jepsen or Maelstrom leaves for each test.

use std::path::{Path, PathBuf};

/// The fullest comes first. Only the log is left of a test that crashed.
const FILES: [&str; 3] = ["history.edn", "history.txt", "jepsen.log"];

/// The history in `folder`, if that is the folder of a Jepsen or Maelstrom test.
pub fn history_in(folder: &Path) -> Option<PathBuf> {
    // One of chaos's own tests may have been exported into its folder.
    if folder.join("test.json").is_file() {
        return None;
    }
    let names = FILES.iter().flat_map(|name| [(*name).to_owned(), format!("{name}.gz")]);
    names.map(|name| folder.join(name)).find(|file| file.is_file())
}

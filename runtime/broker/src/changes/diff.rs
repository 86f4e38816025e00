//! A change set as a unified diff, with git's extended headers.

use std::io;
use std::time::Duration;

use abilitykit_sandbox::journal::Record;
use rustix::fs::FileType;
use similar::TextDiff;

use super::change_set::{ChangeSet, Entry, MAX_TEXT_BYTES, decode_text, has_same_content, read_extent};
use super::report::{get_rank, quote_path};
use super::tree::{DirectoryAccess, Tree};

const MAX_DIFF_BYTES: usize = 16 << 20;
/// After this the diff of a file is still correct, but not minimal.
const FILE_TIMEOUT: Duration = Duration::from_millis(200);

pub fn format_diff(set: &ChangeSet) -> io::Result<String> {
    let mut entries: Vec<_> =
        set.entries.iter().map(|entry| (set.format_path(entry.path()), entry)).collect();
    entries.retain(|(_, entry)| {
        entry.get_kind().is_some() && get_git_mode(&entry.before).or(get_git_mode(&entry.after)).is_some()
    });
    entries.sort_by_cached_key(|(path, _)| get_rank(path));
    let (mut tree, mut diff) = (Tree::new(&set.header.tracking.roots, DirectoryAccess::Read), String::new());
    for (index, (path, entry)) in entries.iter().enumerate() {
        if diff.len() >= MAX_DIFF_BYTES {
            diff += &format!("{} more files are omitted: the diff exceeds 16 MiB\n", entries.len() - index);
            break;
        }
        diff += &format_entry(set, &mut tree, path, entry)?;
    }
    Ok(diff)
}

/// `None` unless it is a regular file or a symbolic link.
fn get_git_mode(record: &Record) -> Option<u32> {
    record.status.and_then(|status| match status.get_type() {
        FileType::RegularFile => Some(status.raw_mode),
        FileType::Symlink => Some(libc::S_IFLNK),
        _ => None,
    })
}

fn format_entry(set: &ChangeSet, tree: &mut Tree, path: &str, entry: &Entry) -> io::Result<String> {
    let [old_name, new_name] = ["a", "b"].map(|prefix| quote_path(&format!("{prefix}/{path}")).into_owned());
    let (old_mode, new_mode) = (get_git_mode(&entry.before), get_git_mode(&entry.after));
    let header = format!("diff --git {old_name} {new_name}\n")
        + &match (old_mode, new_mode) {
            (None, Some(mode)) => format!("new file mode {mode:o}\n"),
            (Some(mode), None) => format!("deleted file mode {mode:o}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
            _ => String::new(),
        };
    if has_same_content(&entry.before, &entry.after) {
        return Ok(header);
    }
    let [old_name, new_name] = [(old_mode, old_name), (new_mode, new_name)]
        .map(|(mode, name)| mode.map_or("/dev/null".into(), |_| name));
    let contents = match entry.before.marks.is_hidden {
        true => [Err("the policy hides it"), Err("")],
        false => [read_content(set, tree, &entry.before)?, read_content(set, tree, &entry.after)?],
    };
    let body = match contents {
        [Ok(old), Ok(new)] => match decode_text(&old).zip(decode_text(&new)) {
            Some((old, new)) => {
                // A tab ends a name that has a space.
                let [old_name, new_name] =
                    [old_name, new_name].map(|name| if name.contains(' ') { name + "\t" } else { name });
                let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
                let diff = TextDiff::configure()
                    .timeout(FILE_TIMEOUT)
                    .newline_terminated(true)
                    .diff_slices(&old, &new);
                diff.unified_diff().header(&old_name, &new_name).to_string()
            }
            None => format!("Binary files {old_name} and {new_name} differ\n"),
        },
        [Err(cause), _] | [_, Err(cause)] => format!("Files {old_name} and {new_name} differ: {cause}\n"),
    };
    Ok(header + &body)
}

/// The inner error says why the content cannot be shown.
fn read_content(
    set: &ChangeSet,
    tree: &mut Tree,
    record: &Record,
) -> io::Result<Result<Vec<u8>, &'static str>> {
    let Some(status) = get_git_mode(record).and(record.status) else { return Ok(Ok(Vec::new())) };
    Ok(match record.content {
        _ if status.identity.size > MAX_TEXT_BYTES => Err("larger than 2 MiB"),
        Ok(extent) => Ok(read_extent(&set.journal, extent)?),
        Err(_) => {
            let current = set.inspect_path(tree, &record.path).ok();
            let current = current.filter(|(current, _)| has_same_content(current, record));
            current.and_then(|(_, content)| content).ok_or("that version was not kept")
        }
    })
}

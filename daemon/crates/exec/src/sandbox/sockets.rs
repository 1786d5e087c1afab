//! Hides the host's Unix sockets from a command, where Landlock cannot bar them. A read-only mount
//! is not enough, because it does not stop `connect`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::layout::{Layout, View, real_path};

/// Hides each socket that is bound now in a part of the file tree that the command may only read.
pub(super) fn hide(layout: &mut Layout) {
    // The table has no size to go by, and the kernel makes a part of it anew for each small read.
    let mut table = Vec::with_capacity(16 << 10);
    _ = File::open("/proc/net/unix").and_then(|mut file| file.read_to_end(&mut table));
    for path in bound_paths(&table) {
        if layout.view_of(path) == &View::ReadOnly
            && is_socket(path)
            && let Some(real) = real_path(path)
            && layout.view_of(&real) == &View::ReadOnly
        {
            layout.set(real, View::Hidden);
        }
    }
}

fn is_socket(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.file_type().is_socket())
}

/// The paths in the table `/proc/net/unix`. A name is the last column and may hold spaces. A name
/// that starts with `@` is that of an abstract socket, which has no file.
fn bound_paths(table: &[u8]) -> BTreeSet<&Path> {
    let paths = table.split(|&byte| byte == b'\n').filter_map(|line| {
        let start = line.iter().position(|byte| b"/@".contains(byte))?;
        Some(Path::new(OsStr::from_bytes(&line[start..])))
    });
    paths.filter(|path| path.is_absolute()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sockets_with_a_path_are_listed() {
        let table = b"Num RefCount Protocol Flags Type St Inode Path\n\
            00: 02 00 00010000 0001 01   912 /srv/my app.sock\n\
            00: 03 00 00000000 0001 03 20871 /srv/my app.sock\n\
            00: 02 00 00010000 0001 01 20872 @/tmp/.X11-unix/X0\n\
            00: 03 00 00000000 0001 03 20873\n";
        assert_eq!(
            Vec::from_iter(bound_paths(table)),
            [Path::new("/srv/my app.sock")]
        );
    }
}

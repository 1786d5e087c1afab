//! Reads which file systems a process has mounted, and learns when that changes.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The file `mountinfo` of a process. It stays valid after that process has ended.
pub(super) struct MountTable(File);

#[derive(Debug, PartialEq)]
pub(super) struct Mounted {
    pub(super) point: PathBuf,
    /// The type of the file system, such as `ext4`.
    pub(super) kind: OsString,
}

impl MountTable {
    /// `process` is a folder in `/proc`.
    pub(super) fn open(process: &Path) -> io::Result<Self> {
        File::open(process.join("mountinfo")).map(Self)
    }

    /// The mounts as they are now, the earliest first.
    pub(super) fn read(&self) -> io::Result<Vec<Mounted>> {
        let mut table = Vec::with_capacity(16 << 10);
        (&self.0).rewind()?;
        (&self.0).read_to_end(&mut table)?;
        let lines = table.split(|byte| *byte == b'\n');
        Ok(lines.filter_map(parse).collect())
    }

    /// Whether a mount has come or gone since this was last asked.
    pub(super) fn has_changed(&self) -> bool {
        let mut wanted = [PollFd::new(self.0.as_fd(), PollFlags::POLLPRI)];
        poll(&mut wanted, PollTimeout::ZERO) != Ok(0)
    }
}

impl AsRawFd for MountTable {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

fn parse(line: &[u8]) -> Option<Mounted> {
    let mut fields = line.split(|byte| *byte == b' ');
    let point = unescaped(fields.nth(4)?)?;
    let kind = unescaped(fields.skip_while(|field| *field != b"-").nth(1)?)?;
    Some(Mounted {
        point: point.into(),
        kind,
    })
}

/// The kernel writes white space and a backslash as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> Option<OsString> {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next()?.to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        bytes.extend(rest);
    }
    Some(OsString::from_vec(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_hold_spaces_and_backslashes() {
        let line = br"36 35 98:0 /a /my\040app/b\134c rw,noatime master:1 - ext4 /dev/root rw";
        let expected = Mounted {
            point: r"/my app/b\c".into(),
            kind: "ext4".into(),
        };
        assert_eq!(parse(line), Some(expected));
    }
}

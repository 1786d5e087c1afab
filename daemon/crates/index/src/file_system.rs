//! Recognises the file systems on which another machine can change a file with no report here.

use std::path::Path;

#[cfg(target_os = "linux")]
pub(crate) fn is_shared(folder: &Path) -> bool {
    /// The magic numbers that `statfs(2)` lists. FUSE covers sshfs and virtiofs.
    const SHARED: [u32; 8] = [
        0x6969,      // NFS
        0x517B,      // SMB
        0xFF53_4D42, // CIFS
        0xFE53_4D42, // SMB2
        0x0102_1997, // 9p
        0x6573_5546, // FUSE
        0x00C3_6400, // Ceph
        0x5346_414F, // AFS
    ];
    let found = nix::sys::statfs::statfs(folder);
    found.is_ok_and(|found| SHARED.contains(&(found.filesystem_type().0 as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_shared(_folder: &Path) -> bool {
    false
}

//! Finds out whether the other end of a loopback connection belongs to the daemon's own user.

use std::net::SocketAddr;

/// The kernel's tables of TCP sockets. An IPv6 socket can connect to an IPv4 address too.
const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// A reader of a table can miss a row while other sockets come and go.
const READINGS: usize = 3;

/// The addresses of one connection. Each of its requests carries this as an extension.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub(super) daemon: SocketAddr,
    pub(super) peer: SocketAddr,
}

impl Ends {
    /// Whether the kernel shows the peer's socket as one of the daemon's own user.
    pub(super) async fn is_own_user(self) -> bool {
        let find_owner = move || {
            let mut tables = TABLES.iter().cycle().take(TABLES.len() * READINGS);
            tables.find_map(|table| self.owner_in(&std::fs::read_to_string(table).ok()?))
        };
        let owner = tokio::task::spawn_blocking(find_owner).await;
        owner.ok().flatten() == Some(nix::unistd::geteuid().as_raw())
    }

    /// Returns the user id of the peer's socket.
    fn owner_in(self, table: &str) -> Option<u32> {
        let peer = as_in_table(self.peer)?;
        let daemon = as_in_table(self.daemon)?;
        table.lines().find_map(|row| {
            let fields: Vec<&str> = row.split_whitespace().collect();
            let [_, local, remote, _, _, _, _, user, _, inode, ..] = fields[..] else {
                return None;
            };
            // A socket that its program has closed has no inode, and may be shown as root's.
            let is_peer = local.ends_with(&peer) && remote.ends_with(&daemon) && inode != "0";
            user.parse().ok().filter(|_| is_peer)
        })
    }
}

fn as_in_table(address: SocketAddr) -> Option<String> {
    let SocketAddr::V4(address) = address else {
        return None;
    };
    let ip = u32::from_ne_bytes(address.ip().octets());
    Some(format!("{ip:08X}:{:04X}", address.port()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_that_of_the_peers_own_open_socket() {
        let ends = Ends {
            daemon: ([127, 0, 0, 1], 20_000).into(),
            peer: ([127, 0, 0, 1], 40_000).into(),
        };
        let daemon = as_in_table(ends.daemon).expect("IPv4");
        let peer = as_in_table(ends.peer).expect("IPv4");
        let row = |local: &str, remote: &str, user: u32, inode: u32| {
            format!("  1: {local} {remote} 01 0:0 00:0 0 {user} 0 {inode} 1 0 20 4\n")
        };
        let mapped = |address: &str| format!("0000000000000000FFFF0000{address}");

        let own_end = row(&daemon, &peer, 1000, 7);
        for (other_end, owner) in [
            (row(&peer, &daemon, 1001, 8), Some(1001)),
            (row(&mapped(&peer), &mapped(&daemon), 1002, 8), Some(1002)),
            (row(&peer, &daemon, 0, 0), None),
            (String::new(), None),
        ] {
            assert_eq!(ends.owner_in(&format!("{own_end}{other_end}")), owner);
        }
    }
}

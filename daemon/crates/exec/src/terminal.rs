//! A pseudo-terminal for one command, and the keyboard with which the daemon types into it.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::pty::{PtyMaster, Winsize, grantpt, posix_openpt, unlockpt};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use tokio::net::unix::pipe;

use super::TextPipe;

/// The terminal is so tall that no program stops at the end of a page.
const SIZE: Winsize = Winsize {
    ws_row: 10_000,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

pub(super) struct Terminal {
    /// The command's end, for all three of its standard streams.
    pub(super) device: File,
    pub(super) screen: TextPipe,
    pub(super) keyboard: Keyboard,
}

pub struct Keyboard(pipe::Sender);

impl Terminal {
    pub(super) fn open() -> io::Result<Self> {
        // No other process may inherit this end, with which it could type into the command.
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let device = OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(device_name(&master)?)?;

        // An echo would pass for the program's answer.
        let mut settings = tcgetattr(&device)?;
        settings.local_flags.remove(LocalFlags::ECHO);
        tcsetattr(&device, SetArg::TCSANOW, &settings)?;
        let size = SIZE;
        // SAFETY: the call reads one `winsize` through the pointer.
        unsafe { libc::ioctl(device.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };

        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let master = OwnedFd::from(master);
        let keyboard = pipe::Sender::from_owned_fd_unchecked(master.try_clone()?)?;
        let screen = pipe::Receiver::from_owned_fd_unchecked(master)?;
        Ok(Self {
            device,
            screen: TextPipe::of_terminal(screen),
            keyboard: Keyboard(keyboard),
        })
    }
}

impl Keyboard {
    /// Types a text. This waits for as long as the program leaves earlier input unread.
    pub async fn send(&self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            // A terminal that the program has closed is always ready, and never has room.
            tokio::task::consume_budget().await;
            self.0.writable().await?;
            match self.0.try_write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn device_name(master: &PtyMaster) -> nix::Result<String> {
    nix::pty::ptsname_r(master)
}

#[cfg(not(target_os = "linux"))]
fn device_name(master: &PtyMaster) -> nix::Result<String> {
    static BUFFER: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _only_user = BUFFER.lock();
    // SAFETY: the lock keeps other threads from the buffer that `ptsname` fills.
    unsafe { nix::pty::ptsname(master) }
}

//! Takes system calls and privileges away from a sandboxed command.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::listings::Recent;
use crate::child::{Failure, check};

/// The system calls that always fail with `EPERM`.
const REFUSED_CALLS: &[libc::c_long] = &[
    // They would undo the mounts, or reach around them.
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_setns,
    libc::SYS_umount2,
    // The kernel's keyring holds credentials.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // A ring makes calls that this filter never sees.
    libc::SYS_io_uring_setup,
    // These open up much of the kernel to attack, and builds and tests rarely need them.
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
];

/// The bit that is set in the number of every system call of the x32 interface.
const X32_CALL_BIT: u32 = 0x4000_0000;
/// The kernel's `_LINUX_CAPABILITY_VERSION_3`.
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

/// The kinds of socket that a command may not create at all, because nothing else confines them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RefusedSockets {
    /// Every kind but Unix sockets.
    pub(super) network: bool,
    pub(super) unix: bool,
}

/// A compiled seccomp filter.
#[derive(Clone)]
pub(super) struct Filter(Arc<[sock_filter]>);

static COMPILED: Recent<RefusedSockets, Option<Filter>> = Recent::new(4);

impl Filter {
    pub(super) fn new(refused: RefusedSockets) -> io::Result<Self> {
        let known = COMPILED.get(refused);
        let mut known = known.lock();
        if let Some(filter) = &*known {
            return Ok(filter.clone());
        }
        let compiled = compile(refused)
            .map_err(|error| io::Error::other(format!("cannot build a seccomp filter: {error}")))?;
        let filter = Self(refuse_by_number().into_iter().chain(compiled).collect());
        Ok(known.insert(filter).clone())
    }

    /// Binds this process to the filter. This runs in the child, after [`drop_privileges`].
    pub(super) fn enforce(&self) -> Result<(), Failure<'static>> {
        // `check` takes a raw result, and finds the cause of a failure in `errno`.
        let result = seccompiler::apply_filter(&self.0).map_or(-1, |()| 0);
        check(result, "enforce", c"the seccomp filter").map(drop)
    }
}

/// Whether the kernel can filter system calls, and this processor is one that filters can be built
/// for.
pub(super) fn is_available() -> bool {
    let action = libc::SECCOMP_RET_ERRNO;
    // SAFETY: the call reads one integer through the pointer.
    let result = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &raw const action,
        )
    };
    result == 0 && seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok()
}

/// Gives up all capabilities, and every way for `exec` to grant one, such as being root or running
/// `sudo`. This runs in the child.
pub(super) fn drop_privileges() -> Result<(), Failure<'static>> {
    // The header holds a version and a process id, of which 0 means this process.
    let header = [CAPABILITY_VERSION_3, 0];
    let no_capabilities = [0u32; 6];
    // SAFETY: the arrays have the layouts of the kernel's header and of its two sets.
    unsafe {
        let result = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
        check(result, "give up", c"privileges")?;
        let result = libc::syscall(libc::SYS_capset, header.as_ptr(), no_capabilities.as_ptr());
        check(result, "give up", c"capabilities").map(drop)
    }
}

/// Instructions that fail the refused calls, and every x32 call, which would reach those under other
/// numbers. The library would spend five instructions on each call, and the kernel compiles them all
/// for each command.
fn refuse_by_number() -> Vec<sock_filter> {
    let instruction = |code: u32, operand: u32, skip_if_true: usize, skip_if_false| sock_filter {
        code: code as u16,
        jt: skip_if_true as u8,
        jf: skip_if_false,
        k: operand,
    };
    let fail_with = |errno: i32| {
        let action = libc::SECCOMP_RET_ERRNO | errno as u32;
        instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0)
    };
    let is_at_least = libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K;
    let is_equal = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;

    let mut program = vec![
        // Load the number of the call.
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        instruction(is_at_least, X32_CALL_BIT, 0, 1),
        fail_with(libc::ENOSYS),
    ];
    // A match skips the remaining comparisons. The last one skips the failure if it does not match.
    for (remaining, call) in (0..REFUSED_CALLS.len()).rev().zip(REFUSED_CALLS) {
        let skip_if_false = u8::from(remaining == 0);
        program.push(instruction(
            is_equal,
            *call as u32,
            remaining,
            skip_if_false,
        ));
    }
    program.push(fail_with(libc::EPERM));
    program
}

/// Builds a filter that refuses calls by their arguments, ends a program for another processor, and
/// allows all else.
fn compile(refused: RefusedSockets) -> Result<BpfProgram, BackendError> {
    // A call is refused if any of its rules matches.
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();

    // These two requests type into a terminal.
    let typing = vec![
        when_argument(1, SeccompCmpOp::Eq, libc::TIOCSTI as _)?,
        when_argument(1, SeccompCmpOp::Eq, libc::TIOCLINUX as _)?,
    ];
    rules.insert(libc::SYS_ioctl, typing);

    // No network namespace holds a vsock, which leads from a virtual machine to its host.
    let mut sockets = vec![when_argument(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?];
    if refused.network {
        sockets.push(when_argument(0, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?);
    }
    if refused.unix {
        sockets.push(when_argument(0, SeccompCmpOp::Eq, libc::AF_UNIX as u64)?);
    }
    rules.insert(libc::SYS_socket, sockets);

    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?.try_into()
}

/// A rule that matches when the 32-bit argument at `index` compares to `value` as given.
fn when_argument(
    index: u8,
    comparison: SeccompCmpOp,
    value: u64,
) -> Result<SeccompRule, BackendError> {
    let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value)?;
    SeccompRule::new(vec![condition])
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    /// A filter binds only the thread that enforces it. Without it, no call here would fail with `EPERM`
    /// for root, since the arguments are invalid.
    #[test]
    fn each_listed_call_is_refused_and_others_are_not() {
        let filtered = std::thread::spawn(|| {
            let filter = Filter::new(RefusedSockets::default()).unwrap();
            filter.enforce().unwrap();
            // SAFETY: the kernel rejects these arguments.
            let call = |number| Errno::result(unsafe { libc::syscall(number, -1, -1, -1, -1, -1) });
            for number in REFUSED_CALLS {
                assert_eq!(call(*number), Err(Errno::EPERM), "{number}");
            }
            assert_eq!(call(libc::SYS_close), Err(Errno::EBADF));
        });
        filtered.join().unwrap();
    }
}

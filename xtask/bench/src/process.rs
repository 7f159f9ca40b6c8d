//! Runs one process, and takes its time and its peak memory.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

pub struct Finished {
    pub status: ExitStatus,
    pub out: Vec<u8>,
    pub error: String,
    pub elapsed: Duration,
    /// The kernel counts our own peak so far as the least that a child can have.
    pub peak_mb: f64,
}

/// `None` if it had to be killed at the limit.
pub fn measure(command: &mut Command, limit: Duration) -> io::Result<Option<Finished>> {
    let (out, error) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(error.try_clone()?);
    let began = Instant::now();
    let mut child = (command.spawn())
        .map_err(|cause| io::Error::other(format!("cannot run {}: {cause}", command.get_program().display())))?;
    let pid = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    // This leaves the child unreaped, so that its id cannot pass to another process before we kill it.
    thread::spawn(move || {
        sender.send(waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).map(|_| began.elapsed()))
    });
    let Ok(elapsed) = ended.recv_timeout(limit) else {
        child.kill()?;
        return child.wait().map(|_| None);
    };
    let (status, peak_mb) = reap(pid)?;
    let error = String::from_utf8_lossy(&contents(error)?).into_owned();
    Ok(Some(Finished { status, out: contents(out)?, error, elapsed: elapsed?, peak_mb }))
}

fn reap(pid: Pid) -> io::Result<(ExitStatus, f64)> {
    // SAFETY: `rusage` holds only integers.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live values of the types that `wait4` writes.
    if unsafe { libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), usage.ru_maxrss as f64 / 1024.0))
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_gives_its_streams_and_status() {
        let finished = measure(Command::new("sh").args(["-c", "echo a; echo b >&2; exit 3"]), Duration::MAX);
        let finished = finished.unwrap().unwrap();
        assert_eq!((finished.status.code(), &*finished.out, &*finished.error), (Some(3), &b"a\n"[..], "b\n"));
        assert!(finished.peak_mb > 0.0);
    }

    #[test]
    fn a_process_that_does_not_end_is_killed() {
        assert!(measure(Command::new("sleep").arg("1000"), Duration::ZERO).unwrap().is_none());
    }
}

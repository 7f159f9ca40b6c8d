//! Compiles a program to an object file, links it with `cc` against the runtime in `lib.rs`, and runs it.

mod compile;
mod program;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Output};

use compile::Tampering;
use tollgate_backends::Target;

/// Where cargo has put the runtime: beside a test, or one folder below this command.
fn runtime() -> Result<PathBuf, Box<dyn Error>> {
    let executable = std::env::current_exe()?;
    let places = ["deps/libtollgate_aot.so", "libtollgate_aot.so"].map(|name| executable.with_file_name(name));
    Ok(places.into_iter().find(|path| path.exists()).ok_or("libtollgate_aot.so is not beside this program")?)
}

fn link_and_run(object: &[u8], options: &[&str]) -> Result<Output, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let [input, executable] = ["tree.o", "tree"].map(|name| folder.path().join(name));
    std::fs::write(&input, object)?;
    let linked = Command::new("cc").arg(&input).arg(runtime()?).args(options).arg("-o").arg(&executable).status();
    if !linked.map_err(|error| format!("cannot run cc: {error}"))?.success() {
        return Err("cc could not link the program".into());
    }
    Ok(Command::new(executable).current_dir(&folder).output()?)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let object = compile::object(&*Target::native_isa(true)?, &Tampering::NONE)?;
    let output = link_and_run(&object, &[])?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    Ok(if output.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

use anyhow::Result;
use clap_complete::Shell;

use super::Exit;
use super::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to load the script
    shell: Shell,
}

pub fn run(args: &Args) -> Result<Exit> {
    // clap_complete would offer hidden commands too, and panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::public_commands(), "gpuplan", &mut script);
    print(String::from_utf8(script)?)?;
    Ok(Exit::Done)
}

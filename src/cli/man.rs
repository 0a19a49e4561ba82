//! One man page for every command. clap_mangen alone would refer to a page for each.

use anyhow::Result;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::Exit;
use super::terminal::print;

pub fn run() -> Result<Exit> {
    let mut root = super::public_commands().disable_help_subcommand(true);
    root.build();
    let (whole, mut page) = (Man::new(root.clone()), Vec::new());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    example(&root, "SH").to_writer(&mut page)?;
    for command in root.get_subcommands() {
        let about = command.get_about().unwrap_or_default().to_string();
        let title = format!("gpuplan {}", command.get_name());
        Roff::new().control("SH", [title.as_str()]).text([roman(about)]).to_writer(&mut page)?;

        let (own, mut sections) = (Man::new(command.clone()), Vec::new());
        own.render_synopsis_section(&mut sections)?;
        own.render_options_section(&mut sections)?;
        page.extend(String::from_utf8(sections)?.replace("\n.SH ", "\n.SS ").bytes());
        example(command, "SS").to_writer(&mut page)?;
    }
    print(String::from_utf8(page)?)?;
    Ok(Exit::Done)
}

fn example(command: &clap::Command, heading: &str) -> Roff {
    let text = command.get_after_help().unwrap_or_default().to_string();
    let lines = text.split_once('\n').unwrap_or_default().1;
    let mut example = Roff::new();
    example.control(heading, ["EXAMPLE"]).control("nf", []).text([roman(lines)]).control("fi", []);
    example
}

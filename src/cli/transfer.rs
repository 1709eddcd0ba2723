//! The commands that read or write a file: import, export and simulate.

use std::{io::BufWriter, path::Path};

use jiff::tz::TimeZone;

use super::{
    args::TaskOptions,
    input,
    output::{Out, PLAIN},
};
use crate::{
    base::{Code, Error, Result, limits, typed},
    context::Context,
    queue::{machines, usage},
    quota::simulate::{Trace, replay},
    say,
    settings::{Home, Settings},
    transfer::{self, Format},
};

pub fn import(context: &Context, file: &Path, options: TaskOptions, out: &mut Out) -> Result<()> {
    let template = options.into_task(context)?;
    let imported = match file.to_str() {
        Some("-") => transfer::import(context, &input::stdin(limits::IMPORT_BYTES)?, "Standard input", &template)?,
        _ => transfer::import_file(context, &typed::path(&file.to_string_lossy(), &context.home.user), &template)?,
    };
    let renumbered: String = imported.renumbered.iter().map(|(old, new)| format!("\n  {old} is now {new}")).collect();
    out.either(&imported, format_args!("{}{renumbered}", imported.summary()))
}

pub fn export(context: &Context, file: Option<&Path>, format: Format, out: &mut Out) -> Result<()> {
    let Some(path) = file.filter(|file| *file != Path::new("-")).map(std::path::absolute).transpose()? else {
        return transfer::export(context, format, out);
    };
    // An earlier export there is replaced only by a whole one.
    let partial = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).map_err(Error::at(&path))?;
    transfer::export(context, format, &mut BufWriter::new(partial.as_file()))?;
    partial.as_file().sync_all()?;
    partial.persist(&path).map_err(|error| Error::at(&path)(error.error))?;
    out.either(&serde_json::json!({ "path": path }), format_args!("Wrote {}", path.display()))
}

pub fn simulate(home: Home, trace: Option<&Path>, out: &mut Out) -> Result<()> {
    let settings = Settings::load(&home)?;
    settings.expect_valid()?;
    let figures = match trace {
        None => usage::simulate_history(&machines::join(home)?)?,
        Some(path) => {
            let name = path.display().to_string();
            let text = typed::decode(&std::fs::read(path).map_err(Error::at(path))?, &name)?;
            let trace = serde_json::from_str::<Trace>(&text)
                .map_err(|error| error.to_string())
                .and_then(|trace| trace.validate().map(|()| trace));
            let trace = trace.map_err(|cause| {
                Error::invalid(
                    Code::BadTrace,
                    say!("{name} is not a usable trace: {cause}.", "{name} はトレースとして使えません: {cause}。"),
                )
            })?;
            replay(&trace, &settings.limits(), &TimeZone::UTC)
        }
    };
    if out.json {
        return out.data(&figures);
    }
    out.field("Blocked", PLAIN, format_args!("{:.1}% of what you wanted to do", figures.blocked_pct))?;
    out.field("Expired", PLAIN, format_args!("{:.1}% of the week", figures.expired_pct))?;
    out.field("Queue", PLAIN, format_args!("{:.1}% of the week", figures.queue_pct))?;
    out.field("Wait", PLAIN, format_args!("{:.1} hours for the median task", figures.median_wait_hours))
}

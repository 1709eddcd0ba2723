//! The public JSON shapes, of `--json` and the API. They are separate from the stored types, so that either can change
//! without the other. Times are RFC 3339.

mod evidence;
mod patrol;
mod project;
mod status;
mod task;

pub use self::{
    evidence::CheckRunJson,
    patrol::PublicationJson,
    project::ProjectJson,
    status::{DiagnosisJson, NoticeJson},
    task::TaskJson,
};

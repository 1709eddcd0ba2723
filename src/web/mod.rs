use crate::{base::Lang, queue::Queue};
use std::sync::Arc;
pub const KEY_HEADER: &str = "x-offpeak-key";
pub fn routes() -> axum::Router<Arc<Queue>> {
    axum::Router::new()
}
pub fn cookie_name(_: &Queue) -> String {
    String::new()
}
pub fn unpaired(_: Lang) -> &'static str {
    ""
}

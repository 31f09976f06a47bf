//! The lines with which LLVM ends a failed construct. Job scripts and test suites match them.

use oxload_core::Error;
use oxload_core::mapping::Construct;

use crate::output::Page;

pub(super) fn write(page: &mut Page, error: Error, construct: Option<Construct>) {
    let cause = match error {
        // No construct failed, and its own line is the fatal one.
        Error::InconsistentRequirements(_) => return,
        Error::NotPresent { .. } | Error::Overlap { must_be_present: true, .. } => {
            Some("'present' map type modifier")
        }
        Error::Overlap { .. } => Some("device failure or illegal mapping"),
        _ => None,
    };
    if let (Some(cause), Some(Construct::Enter | Construct::Target)) = (cause, construct) {
        page.line(format_args!(
            "omptarget error: Call to getTargetPointer returned null pointer ({cause})."
        ));
        if construct == Some(Construct::Target) {
            page.line("omptarget error: Call to targetDataBegin failed, abort target.");
            page.line("omptarget error: Failed to process data before launching the kernel.");
        }
    }
    page.line("omptarget fatal error 1: failure of target construct while offloading is mandatory");
}

//! `oxload check`: finds mapping mistakes in an unchanged program. `docs/checking.md` has the method.
//!
//! | Module | Job |
//! | --- | --- |
//! | `finding`, `suppression`, `log` | What was found, and printing it |
//! | `heap`, `watch` | Host memory: its allocations, and who reads it |
//! | `memory`, `poison`, `block` | Device memory, and what is known of each block of it |
//! | `ledger`, `clauses`, `results` | Follows the constructs, and judges what needs no kernel |
//! | `schedule`, `pointers`, `examination`, `trials` | Judges a launch, by running it again |
//! | `turns` | Lets one construct run at a time |

mod block;
mod clauses;
mod examination;
mod finding;
mod heap;
mod ledger;
mod log;
mod memory;
mod pointers;
mod poison;
mod results;
mod schedule;
mod suppression;
mod trials;
mod turns;
mod watch;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{process, ptr};

use oxload_core::Result;
use oxload_core::base::DeviceRange;
use oxload_core::device::activity::Activity;
use oxload_core::device::{CheckedLaunch, Checker, Device, Services};
use oxload_process::flush;

use self::examination::Examination;
use self::ledger::Ledger;
use crate::registry::is_checking;
use crate::report::{self, Context};
use crate::{registry, settings};

/// The process that uses the devices, or until one does, that which started the check.
static PROCESS: Mutex<u32> = Mutex::new(0);
/// Whether every launch is examined.
static IS_THOROUGH: OnceLock<bool> = OnceLock::new();
static EXPECT_DEFAULT_TEAMS: OnceLock<fn()> = OnceLock::new();
static LEDGERS: Mutex<BTreeMap<usize, Ledger>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IS_AT_WORK: Cell<bool> = const { Cell::new(false) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts checking if the environment asks for it. Call it before any device is opened, and
/// `listeners::attach_if_wanted` afterwards. `expect_default_teams` readies libomp for a kernel
/// that [needs it](CheckedLaunch::forks_default_teams).
pub fn start(services: &Services, expect_default_teams: fn()) {
    if settings::switch("OXLOAD_CHECK") != Some(true) {
        return;
    }
    IS_THOROUGH.get_or_init(|| settings::switch("OXLOAD_CHECK_EVERY_LAUNCH") == Some(true));
    *lock(&PROCESS) = process::id();
    EXPECT_DEFAULT_TEAMS.get_or_init(|| expect_default_teams);
    log::start();
    heap::start();
    registry::set_checking();
    report::set_last_words(|fault| {
        watch::collect();
        log::abort(fault);
    });
    services.checker.call_once(|| &Check);
}

/// Whether this thread's activities are the checker's own, which nobody should hear of.
pub(crate) fn is_at_work() -> bool {
    is_checking() && IS_AT_WORK.get()
}

/// Runs `work` on the ledger of `device`.
fn with_ledger<T>(device: &Device, work: impl FnOnce(&mut Ledger) -> Result<T>) -> Result<T> {
    let (mut ledgers, number) = (lock(&LEDGERS), device.number());
    IS_AT_WORK.set(true);
    let result = (|| {
        if let Some(ledger) = ledgers.get_mut(&number) {
            return work(ledger);
        }
        *lock(&PROCESS) = process::id();
        work(ledgers.entry(number).or_insert(Ledger::open(number)?))
    })();
    IS_AT_WORK.set(false);
    result
}

/// As [`with_ledger`], for a caller that cannot pass a failure on.
fn record(device: &Device, work: impl FnOnce(&mut Ledger) -> Result<()>) {
    with_ledger(device, work).unwrap_or_else(|error| Context::on(device.number()).abort(error));
}

pub(crate) fn notify(device: &Device, activity: &Activity<'_>) {
    match *activity {
        _ if !is_checking() => {}
        Activity::Began { queue, .. } | Activity::Called { queue } => {
            turns::take(queue);
            heap::follow_new_libraries();
            watch::collect();
            record(device, |ledger| ledger.notify(activity));
        }
        Activity::Ended { queue, .. } | Activity::Returned { queue } => {
            record(device, |ledger| ledger.notify(activity));
            turns::give_back(queue);
        }
        Activity::Mapping(_)
        | Activity::Transfer { .. }
        | Activity::Allocated { .. }
        | Activity::Freed { .. } => record(device, |ledger| ledger.notify(activity)),
        _ => {}
    }
}

/// Runs a kernel once more.
fn rerun(launch: &mut CheckedLaunch<'_>) -> Result<()> {
    EXPECT_DEFAULT_TEAMS.get().filter(|_| launch.forks_default_teams).inspect(|expect| expect());
    (launch.run)()
}

struct Check;

impl Checker for Check {
    fn launch(&self, device: &Device, launch: &mut CheckedLaunch<'_>) -> Result<()> {
        let is_thorough = IS_THOROUGH.get() == Some(&true);
        let examination = with_ledger(device, |ledger| {
            ledger.running += 1;
            Examination::begin(ledger, launch, is_thorough)
        })?;
        // The kernel may wait for another thread's construct, so the ledgers are not locked.
        (launch.run)()?;
        with_ledger(device, |ledger| {
            ledger.running -= 1;
            examination.map_or(Ok(()), |examination| examination.conclude(ledger, launch))
        })
    }

    fn loaded(&self, device: &Device, variables: &[DeviceRange]) {
        record(device, |ledger| {
            ledger.add_variables(variables);
            Ok(())
        });
    }

    fn unloading(&self, device: &Device, variables: &[DeviceRange]) {
        record(device, |ledger| {
            ledger.remove_variables(variables);
            Ok(())
        });
    }
}

/// Prints the summary, and sets the exit status. Call it at exit, while the driver still works.
pub fn finish() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn fail(status: c_int, _: *mut c_void) {
        if status == 0 {
            flush::all();
            // SAFETY: this is the last exit handler, and the streams are flushed.
            unsafe { libc::_exit(log::FOUND_ERRORS) };
        }
    }
    if !is_checking() || *lock(&PROCESS) != process::id() {
        return;
    }
    watch::collect();
    if turns::all_are_over() {
        for open in registry::devices(None) {
            _ = with_ledger(open.device, Ledger::close);
        }
    }
    if log::finish() {
        // SAFETY: our library is never unloaded. A handler that is queued during exit runs after
        // every library's destructor.
        unsafe { on_exit(fail, ptr::null_mut()) };
    }
}

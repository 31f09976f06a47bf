//! The profile as JSON. A field keeps its meaning once it has been released.

use oxload_process::rank;
use serde_json::{Value, json};

use super::advice::{self, Advice};
use super::launches::Launches;
use super::repeats::Repeat;
use super::summary::{Region, Summary};
use super::waste::Finding;

pub fn summary(summary: &Summary) -> Value {
    let account = &summary.account;
    let advice = |it: &Advice| {
        json!({
            "kind": it.kind,
            "region": it.region.and_then(|label| summary.regions.iter().position(|it| it.label == label)),
            "seconds": it.seconds,
            "matters": it.matters(summary),
            "text": it.text,
        })
    };
    json!({
        "rank": rank::number(),
        "account": {
            "wall_seconds": account.wall,
            "start_up_seconds": account.start_up,
            "kernel_seconds": account.device.kernel,
            "transfer_seconds": account.device.transfer,
            "waiting_seconds": account.waiting,
            "host_seconds": account.host,
            "shut_down_seconds": account.shut_down,
        },
        "regions": Value::from_iter(summary.regions.iter().map(region)),
        "advice": Value::from_iter(advice::advise(summary).iter().map(advice)),
    })
}

fn region(region: &Region) -> Value {
    let Region { label, tally, summed, device, .. } = region;
    let [up, down] = region.rates();
    json!({
        "construct": label.construct,
        "function": label.function,
        "line": label.line,
        "file": label.file,
        "kernel": label.kernel,
        "calls": tally.calls,
        "timed_calls": tally.timed_calls,
        "kernel_seconds": summed.kernel,
        "transfer_seconds": summed.transfer,
        "wall_seconds": tally.wall.as_secs_f64(),
        "elapsed": {
            "kernel_seconds": device.kernel,
            "transfer_seconds": device.transfer,
            "wall_seconds": region.elapsed(),
        },
        "bytes_to_device": tally.bytes_up,
        "bytes_from_device": tally.bytes_down,
        "bytes_per_second_to_device": up,
        "bytes_per_second_from_device": down,
        "launch": tally.launches.as_ref().map(launch),
        "repeated": Value::from_iter(tally.repeats.frequent(tally.calls).into_iter().map(repeat)),
        "waste": Value::from_iter(region.waste.iter().map(finding)),
    })
}

fn launch(Launches { fewest_teams, largest, .. }: &Launches) -> Value {
    json!({
        "fewest_teams": fewest_teams,
        "teams": largest.teams,
        "threads": largest.threads,
        "occupancy": largest.occupancy,
        "registers": largest.resources.map(|it| it.registers),
    })
}

fn repeat(it: &Repeat) -> Value {
    json!({"name": it.name, "address": it.address, "bytes": it.bytes, "calls": it.calls, "bytes_moved": it.moved})
}

fn finding(it: &Finding) -> Value {
    json!({
        "kind": it.kind.name(),
        "name": it.name,
        "address": it.address,
        "bytes": it.bytes,
        "times": it.times(),
        "proven": it.is_proven(),
    })
}

//! The profile as text: the account, a table of kernels, one of copies, and the advice.

use std::fmt::{self, Display, Formatter};

use bytesize::ByteSize;
use oxload_process::rank;

use super::advice;
use super::label::{Label, ROUTINE};
use super::summary::{Region, Summary};

const MOST_ADVICE: usize = 5;
/// The room that a region's name gets, however narrow the terminal.
const NARROWEST_NAME: usize = 30;

/// A summary, for a terminal of this width.
pub struct Table<'a>(pub &'a Summary, pub usize);

impl Display for Table<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Summary { account, regions, .. } = self.0;
        let whose = rank::describe().map(|rank| format!(" of {rank}")).unwrap_or_default();
        if regions.is_empty() {
            return writeln!(f, "oxload profile{whose}: nothing ran on a device");
        }
        writeln!(f, "oxload profile{whose}: {:.1} ms", account.wall * 1e3)?;
        for (part, seconds, meaning) in [
            ("start-up", account.start_up, "the driver, the devices and their images"),
            ("kernels", account.device.kernel, ""),
            ("copies", account.device.transfer, ""),
            ("waiting", account.waiting, "in constructs, while the device was idle"),
            ("host", account.host, "the program's own code"),
            ("shut-down", account.shut_down, "closing the devices"),
        ] {
            let (milliseconds, percent) = (seconds * 1e3, 100.0 * seconds / account.wall);
            let line = format!("  {part:9} {milliseconds:8.1} ms {percent:3.0}%  {meaning}");
            writeln!(f, "{}", line.trim_end())?;
        }
        self.write_kernels(f)?;
        self.write_copies(f)?;
        if regions.iter().any(is_sampled) {
            writeln!(f, "~ is scaled up from a sample of the calls.")?;
        }
        if regions.iter().any(|it| it.label.function.is_none() && it.label.construct != ROUTINE) {
            writeln!(f, "Build with -g or -gline-tables-only to tell the data constructs apart.")?;
        }
        self.write_advice(f)
    }
}

impl Table<'_> {
    fn costliest_first(&self, cost: fn(&Region) -> f64) -> impl Iterator<Item = &Region> {
        let mut regions: Vec<_> = self.0.regions.iter().collect();
        regions.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        regions.into_iter()
    }

    fn write_kernels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.costliest_first(|it| it.device.kernel).filter_map(|region| {
            let launches = region.tally.launches?;
            let (fewest, shape) = (launches.fewest_teams, launches.largest);
            let from = if fewest < shape.teams { format!("{fewest}-") } else { String::new() };
            let cells = [
                region.tally.calls.to_string(),
                time(region.device.kernel, is_sampled(region)),
                time(region.elapsed(), false),
                format!("{from}{} x {}", shape.teams, shape.threads),
                shape.occupancy.map_or("-".into(), |it| format!("{:.0}%", it * 100.0)),
            ];
            Some((cells, region.label))
        });
        self.write_rows(f, ["CALLS", "KERNEL", "WALL", "TEAMS x THREADS", "OCCUPANCY"], rows)
    }

    fn write_copies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_row = |it: &&Region| it.tally.launches.is_none() || it.tally.bytes() != 0;
        let size = |bytes| if bytes == 0 { "-".into() } else { ByteSize(bytes).to_string() };
        let rows = self.costliest_first(|it| it.device.transfer).filter(has_row).map(|region| {
            let [up, down] =
                region.rates().map(|it| it.map_or("-".into(), |it| format!("{:.1}", it / 1e9)));
            let cells = [
                region.tally.calls.to_string(),
                time(region.device.transfer, is_sampled(region)),
                time(region.elapsed(), false),
                size(region.tally.bytes_up),
                up,
                size(region.tally.bytes_down),
                down,
            ];
            (cells, region.label)
        });
        self.write_rows(
            f,
            ["CALLS", "COPIES", "WALL", "TO DEVICE", "GB/s", "FROM DEVICE", "GB/s"],
            rows,
        )
    }

    fn write_rows<const N: usize>(
        &self,
        f: &mut Formatter<'_>,
        titles: [&str; N],
        rows: impl Iterator<Item = ([String; N], &'static Label)>,
    ) -> fmt::Result {
        let (rows, mut widths) = (Vec::from_iter(rows), titles.map(str::len));
        if rows.is_empty() {
            return Ok(());
        }
        for (cells, _) in &rows {
            widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.len().max(*width));
        }
        let room = self.1.saturating_sub(widths.iter().sum::<usize>() + 2 * N + 2);
        let rows =
            rows.into_iter().map(|(cells, label)| (cells, label.fitted(room.max(NARROWEST_NAME))));
        writeln!(f)?;
        for (cells, name) in [(titles.map(String::from), "REGION".into())].into_iter().chain(rows) {
            cells.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
            writeln!(f, "  {name}")?;
        }
        Ok(())
    }

    fn write_advice(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const INDENT: &str = "     ";
        let all = advice::advise(self.0);
        let shown = all.iter().filter(|it| it.matters(self.0)).take(MOST_ADVICE);
        for (advice, number) in shown.zip(1..) {
            if number == 1 {
                writeln!(f, "\nWhat could save time:")?;
            }
            let heading = format!("  {number}. About {:.0} ms, in ", advice.seconds * 1e3);
            let room = self.1.saturating_sub(heading.len()).max(NARROWEST_NAME);
            let place =
                advice.region.map_or("the whole program".into(), |label| label.fitted(room));
            let layout = textwrap::Options::new(self.1.min(100))
                .initial_indent(INDENT)
                .subsequent_indent(INDENT);
            let layout = layout.word_splitter(textwrap::WordSplitter::NoHyphenation);
            writeln!(f, "{heading}{place}\n{}", textwrap::fill(&advice.text, layout))?;
        }
        Ok(())
    }
}

fn is_sampled(region: &Region) -> bool {
    region.tally.timed_calls < region.tally.calls
}

/// Always in milliseconds, so that a column can be compared at a glance.
fn time(seconds: f64, is_estimate: bool) -> String {
    let mark = if is_estimate { "~" } else { "" };
    if seconds == 0.0 { "-".into() } else { format!("{mark}{:.2} ms", seconds * 1e3) }
}

# Reads the raw figures that `run` writes, for report.awk and chart.awk.
#
# A table is one suite from one compiler. A figure that starts with ">" hit the cap: it is a lower bound.
BEGIN { FS = "\t" }
/^# (GPU|CPU): / { machine = machine (machine ? "; " : "") substr($0, 8) }
/^#/ || $1 == "device" { next }
{
  table = $3 ", clang " $2 ", " $1
  if (!(table in rows)) tables[++table_count] = table
  if (!((table, $5) in listed)) row_name[table, ++rows[table]] = $5
  if (!((table, $4) in ran)) column_name[table, ++columns[table]] = $4
  listed[table, $5] = ran[table, $4] = 1
  figure[table, $5, $4] = $6
}

function is_exact(value) { return value != "" && value !~ /^>/ }

# How many times as fast as `theirs` the runtime `ours` was, or 0 without two exact figures.
function speedup(table, name, ours, theirs) {
  if (!is_exact(figure[table, name, ours]) || !is_exact(figure[table, name, theirs])) return 0
  return figure[table, name, theirs] / figure[table, name, ours]
}

# The geometric mean of the table's exact speed-ups, or 0. Sets `averaged` to their number.
function mean_speedup(table, ours, theirs,    row, ratio, sum) {
  averaged = 0
  for (row = 1; row <= rows[table]; row++)
    if ((ratio = speedup(table, row_name[table, row], ours, theirs))) {
      sum += log(ratio)
      averaged++
    }
  return averaged ? exp(sum / averaged) : 0
}

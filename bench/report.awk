# Prints each table of microseconds with its ratios and their geometric means.
#
#   awk -f figures.awk -f report.awk bench.tsv

function ratio_text(table, name, ours, theirs,    mine, other) {
  mine = figure[table, name, ours]
  other = figure[table, name, theirs]
  if (!is_exact(mine) || other == "") return "-"
  if (is_exact(other)) return sprintf("%.2f", other / mine)
  return sprintf(">%.2f", substr(other, 2) / mine)
}

function time_text(value) {
  if (!is_exact(value)) return value == "" ? "-" : value
  return sprintf(value + 0 < 1000 ? "%.2f" : "%.0f", value)
}

function print_table(table,    all, pair, pairs, ours, theirs, i, row, name, mean) {
  split("llvm/oxload tuned/oxload tuned/async llvm/plugin oxload/driver rust/driver c/driver cudarc/rust cudarc/c cudarc/rust_fast cudarc/c_fast", all, " ")
  for (i = 1; i in all; i++) {
    split(all[i], pair, "/")
    if (!((table, pair[1]) in ran && (table, pair[2]) in ran)) continue
    theirs[++pairs] = pair[1]
    ours[pairs] = pair[2]
  }

  printf "\n%s (microseconds)\n%-22s", table, "case"
  for (i = 1; i <= columns[table]; i++) printf "%11s", column_name[table, i]
  for (i = 1; i <= pairs; i++) printf "%17s", theirs[i] "/" ours[i]
  for (row = 1; row <= rows[table]; row++) {
    printf "\n%-22s", name = row_name[table, row]
    for (i = 1; i <= columns[table]; i++) printf "%11s", time_text(figure[table, name, column_name[table, i]])
    for (i = 1; i <= pairs; i++) printf "%17s", ratio_text(table, name, ours[i], theirs[i])
  }
  if (pairs) printf "\n%-" (22 + 11 * columns[table]) "s", "geometric mean (of cases)"
  for (i = 1; i <= pairs; i++) {
    mean = mean_speedup(table, ours[i], theirs[i])
    printf "%17s", mean ? sprintf("%.2f (%d)", mean, averaged) : "-"
  }
  print ""
}

END {
  print machine
  for (t = 1; t <= table_count; t++) print_table(tables[t])
}

# Draws one table's speed-ups over LLVM as an SVG bar chart, on a logarithmic axis.
#
#   awk -v chosen='overhead, clang 19, gpu' -f figures.awk -f chart.awk bench.tsv >chart.svg
#
# Without `chosen`, it draws the first table.
BEGIN {
  WIDTH = 760; LEFT = 150; RIGHT = 700; TOP = 92; ROW = 32; BAR = 12
  split("llvm tuned", RIVAL, " ")
  split("against LLVM as installed,against LLVM tuned", LEGEND, ",")
  split("#9dbfe3 #1f5a99", COLOUR, " ")
}

function x_of(ratio) { return LEFT + (RIGHT - LEFT) * log(ratio / lowest) / log(highest / lowest) }

function text(x, y, content, attributes) {
  gsub(/&/, "\\&amp;", content)
  gsub(/</, "\\&lt;", content)
  printf "<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, attributes, content
}

function box(x, y, width, height, colour) {
  printf "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y, width, height, colour
}

# Bars start at 1, so a slowdown points to the left.
function bar(y, rival, ratio,    from, to) {
  if (!ratio) return
  from = x_of(ratio < 1 ? ratio : 1)
  to = x_of(ratio < 1 ? 1 : ratio)
  y += (rival - 1) * (BAR + 1)
  box(from, y, to - from, BAR, COLOUR[rival])
  text(to + 5, y + BAR - 2, sprintf(ratio < 2 ? "%.2f×" : "%.1f×", ratio), "font-size='11'")
}

function fit_axis(    row, rival, ratio) {
  lowest = 1
  highest = 2
  for (row = 1; row <= rows[chosen]; row++)
    for (rival = 1; rival in RIVAL; rival++) {
      ratio = speedup(chosen, row_name[chosen, row], "oxload", RIVAL[rival])
      while (ratio && ratio < lowest) lowest /= 2
      while (ratio > highest) highest *= 2
    }
}

END {
  if (chosen == "") chosen = tables[1]
  if (!((chosen, "oxload") in ran)) {
    print "chart: no figures of oxload for '" chosen "'" >"/dev/stderr"
    exit 1
  }
  fit_axis()
  bottom = TOP + (rows[chosen] + 1) * ROW
  printf "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'", WIDTH, bottom + 32, WIDTH, bottom + 32
  print " font-family='sans-serif' font-size='13' fill='#1f2328'>"
  box(0, 0, WIDTH, bottom + 32, "#ffffff")
  text(16, 26, "Speed-up with oxload: " chosen, "font-size='16' font-weight='bold'")
  text(16, 46, machine, "font-size='12' fill='#59636e'")
  for (tick = lowest; tick <= highest; tick *= 2) {
    box(x_of(tick) - 0.5, TOP - 6, 1, bottom - TOP + 6, tick == 1 ? "#59636e" : "#e4e8ec")
    text(x_of(tick), bottom + 16, tick "×", "text-anchor='middle' font-size='11' fill='#59636e'")
  }

  for (row = 1; row <= rows[chosen]; row++)
    text(LEFT - 10, TOP + (row - 1) * ROW + 17, row_name[chosen, row], "text-anchor='end'")
  text(LEFT - 10, bottom - ROW + 17, "geometric mean", "text-anchor='end' font-weight='bold'")
  for (rival = 1; rival in RIVAL; rival++) {
    if (!((chosen, RIVAL[rival]) in ran)) continue
    box(LEFT + (rival - 1) * 220, 62, BAR, BAR, COLOUR[rival])
    text(LEFT + (rival - 1) * 220 + BAR + 6, 73, LEGEND[rival])
    for (row = 1; row <= rows[chosen]; row++)
      bar(TOP + (row - 1) * ROW, rival, speedup(chosen, row_name[chosen, row], "oxload", RIVAL[rival]))
    bar(bottom - ROW, rival, mean_speedup(chosen, "oxload", RIVAL[rival]))
  }
  print "</svg>"
}

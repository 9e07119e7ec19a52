# The plot of peers.py, which puts $data before this: a block for each load, and in it a line for
# each server with its name, the figure, the figure as text, and the load's name.
# There is no background, and the colours suit a light page as well as a dark one.
INK = 0x7d8590
OURS = 0x2f81f7
set terminal svg size 760, 330 dynamic font "sans-serif,13" noenhanced
set multiplot layout 2, 2 margins 0.13, 0.99, 0.02, 0.9 spacing 0.14, 0.12
unset key
unset border
unset xtics
set ytics scale 0 textcolor rgb INK
set yrange [4.6:-0.6]
set style fill solid noborder
do for [load = 0:3] {
    stats [*:*][*:*] $data index load using (name = strcol(4), $2) nooutput
    set xrange [0:STATS_max * 1.2]
    set title name . ": µs of CPU a message" textcolor rgb INK offset 0, -0.7
    plot $data index load using 2:0:(0):2:($0 - 0.35):($0 + 0.35):($0 > 0 ? INK : OURS):ytic(1) \
             with boxxyerror linecolor rgb variable, \
         $data index load using 2:0:3 with labels left offset 0.5, 0 textcolor rgb INK
}
unset multiplot

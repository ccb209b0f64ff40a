"""How HDANet's output is corrected. `finish.py` does it with torch, and `cpu/finishing.py` in a kernel.

Flat colour. The network is off by up to two levels there, and by far more in a tile's corners, where its zero padding
shows. Where the input is flat, or an even slope, there is nothing to restore, so there its output gives way to
interpolation: white stays white, a 16-bit ramp keeps its steps, and the picture gains no frame.

Drift. Over a dozen pixels, the output must have the input's average colour. On dithering and other one-pixel patterns
it may not, and is moved back. Where it is far off, the network has misread the pattern, and gives way there too.
"""

CONTRAST_REACH = 3  # contrast is the largest second difference among the input pixels this near: 0 on any even slope
NO_TRUST, FULL_TRUST = 1 / 255, 3 / 255  # the contrast at which the network starts to count, and counts alone
EDGE_DOUBT = (8.0, 4.0)  # how many times more contrast the two outermost rows need; corners need both factors

BLOCK = 4  # drift is measured over three by three blocks of this many input pixels a side
HARMLESS = 1 / 255  # less drift than this is left alone, and twice as much is removed whole
MISREAD = 16 / 255  # from this drift the network starts to give way, and at twice as much it no longer counts

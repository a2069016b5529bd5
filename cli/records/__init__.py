"""Runs `generate` on each line, row or cue of its input: `--each-line` and `--records`."""

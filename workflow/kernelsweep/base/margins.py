"""What it takes to beat the default: a one-sided paired t-test on the rounds' log times."""

FALSE_WIN_RATE = 0.05
"""For a row as a whole: it is shared out among the default's rivals."""
LEAST_GAIN = 0.01
"""Where buffers happen to lie moves a time by this much in every round alike."""

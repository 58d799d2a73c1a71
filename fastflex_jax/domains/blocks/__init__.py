"""The blocks world of SHRDLURN: its language, its data, and the learners that play it."""

"""Playing sessions with any learner, and the outcomes, statistics and reports that follow."""

"""What every domain of states and instructions shares, from session files to reports."""

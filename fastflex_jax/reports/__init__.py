"""Tables and plots, as one self-contained HTML page or as Markdown."""

"""SHRDLURN in the browser: levels, stored games, and the server."""

"""Public data: `sources` fetches and checks it, and `builders` serves it through TFDS."""

"""The segmentation methods. `base` says what one is, and `registry` lists them."""

"""The catalogue of the public sets that fasttraj is measured on. `fasttraj.datasets` reads it."""

"""The public data sets that fasttraj is measured on. `python -m datasets FOLDER` fetches some."""

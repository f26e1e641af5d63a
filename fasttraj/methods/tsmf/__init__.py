from fasttraj.methods.tsmf.method import TSMF

__all__ = ["TSMF"]

"""How kernels are compiled, cached, given memory and spread over threads; optional libraries."""

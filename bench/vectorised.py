"""Which kernels of the default path hold vector instructions: python -m bench.vectorised (x86)"""

import os
import re
import tempfile


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:  # cached code cannot be inspected
        os.environ |= {"NUMBA_CACHE_DIR": empty, "XDG_CACHE_HOME": empty}
        import fasttraj as ft
        from bench.data import markdown
        from fasttraj import synthetic
        from fasttraj.runtime.jit import KERNELS

        ft.segment(synthetic.tracks(2))
        rows = []
        for kernel in filter(lambda kernel: kernel.is_compiled, KERNELS):
            (assembly,) = kernel.compile().inspect_asm().values()
            wide = re.findall(
                r"^\s+v(?!mov|zero|xor|pxor|broad|pbroad)\w+.*%[yz]mm", assembly, re.MULTILINE
            )
            name = f"{kernel.function.__module__.rpartition('.')[2]}.{kernel.function.__name__}"
            rows.append({"kernel": name, "256- or 512-bit operations": len(wide)})
        print(markdown(rows))


if __name__ == "__main__":
    main()

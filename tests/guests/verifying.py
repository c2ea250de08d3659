"""In a guest: load the programs that the host has listed."""

import pickle
import sys
from pathlib import Path

from dataplane.bpf import maps
from dataplane.bpf.programs import Kind, Program, RefusedError

if __name__ == "__main__":
    refusals = []
    for title, codes, shapes, kind in pickle.loads(Path(sys.argv[1]).read_bytes()):
        made = {n: getattr(maps, form).create("map", *shape) for n, (form, shape) in shapes.items()}
        for form, code in enumerate(codes):
            try:
                Program.load("program", code, made, Kind(kind))
                print(f"accepted {title}, in form {form}")
                break
            except RefusedError as error:
                refusal = f"{title}: {error}"
        else:
            refusals.append(refusal)
    sys.exit("\n".join(refusals) or None)

"""Rewrites a build's compile_commands.json so that clang-tidy reads all the programs as one file.

usage: lint.py BUILD
"""

import json
import re
import shlex
import sys
from pathlib import Path

build = Path(sys.argv[1]).resolve()
database = build / "compile_commands.json"
entries: list[dict[str, str]] = []
programs = []
flags: dict[str, None] = {}
for entry in json.loads(database.read_text()):
    path = Path(entry["file"])
    if re.search(r"^int main\(", path.read_text(), re.MULTILINE) and path.parent.name != "support":
        programs.append(path)
        program_flags = re.findall(r"-isystem \S+|-[ID]\S+", entry["command"])
        flags |= dict.fromkeys([*program_flags, f"-I{path.parent}"])
    elif path.parent.name == "units":  # src/ffwd.cpp includes them all.
        library = str(path.parents[1] / "ffwd.cpp")
        if all(other["file"] != library for other in entries):
            command = entry["command"].replace(str(path), library)
            entries.append(entry | {"file": library, "command": command})
    elif path.parent.name != "docs":  # CMake generates that source from the docs.
        entries.append(entry)

includes = [re.findall(r"^#include .*", path.read_text(), re.MULTILINE) for path in programs]
lines = list(dict.fromkeys(line for program_lines in includes for line in program_lines))
for number, path in enumerate(programs):
    lines += [f"namespace program_{number} {{", f'#include "{path}"', "}"]
source = build / "programs.cpp"
source.write_text("\n".join(lines) + "\n")
command = f"clang++-22 -std=c++23 {' '.join(flags)} -c {shlex.quote(str(source))}"
entries.append({"directory": str(build), "file": str(source), "command": command})
database.write_text(json.dumps(entries))

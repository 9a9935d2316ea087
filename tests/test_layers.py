"""Each part of the engine uses only parts before it, and says which; each Python layer imports only those beneath it.

`python tests/test_layers.py` rewrites the "Uses:" lines.
"""

import ast
import re
import textwrap
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src/fastknn"
ENGINE = PACKAGE / "_kernels/engine"
PARTS = re.findall(r'include "(.*)\.pxi"', (ENGINE / "engine.pxi").read_text())
ENGINE_LAYERS = ["base", "space", "tree", "search", "batch", "votes", "python"]
PYTHON_LAYERS = ["_kernels", "_results", "_runtime", "_inputs", "_index", "_inspect", "_storage", "_tree", "_learn"]
USES = re.compile(r"#\n# Uses: .*\n(?:#  .*\n)*")
DEFINITIONS = [
    r"^(?:cdef|cpdef|def) [^=(:\n]*?(\w+)\(",
    r"^(?:cdef|ctypedef)? ?(?:struct|enum|fused|class) (\w+)",
    r"^(?:cdef \w+ )?([A-Z_]+) =",
    r"^ {4}([A-Z][A-Z_]+)(?: =|\s*$)",
]


def code_of(part):
    return re.sub(r'""".*?"""|#[^\n]*|"[^"\n]*"', "", (ENGINE / f"{part}.pxi").read_text(), flags=re.DOTALL)


OWNERS = {
    name: part for part in PARTS for rule in DEFINITIONS for name in re.findall(rule, code_of(part), re.MULTILINE)
}


def parts_used_by(part):
    """All but base/, which every part may take for granted."""
    words = re.findall(r"(?<![.\w])(?<!def )(\w+(?=\()|[A-Z]\w+|\w+_\w+|form\b)", code_of(part))
    used = {OWNERS.get(word) for word in words}
    return [other for other in PARTS if other in used and other != part and not other.startswith("base/")]


def uses_lines(part):
    lines = textwrap.wrap("Uses: " + ", ".join(parts_used_by(part)), 118, subsequent_indent=" " * 6)
    return "#\n" + "".join(f"# {line}\n" for line in lines) if parts_used_by(part) else ""


def test_every_part_is_included_in_the_order_of_the_layers():
    assert {f"{part}.pxi" for part in [*PARTS, "engine"]} == {
        p.relative_to(ENGINE).as_posix() for p in ENGINE.rglob("*.pxi")
    }
    assert sorted(PARTS, key=lambda part: ENGINE_LAYERS.index(part.split("/")[0])) == PARTS


@pytest.mark.parametrize("part", PARTS)
def test_a_part_uses_only_earlier_parts_and_names_them(part):
    assert set(parts_used_by(part)) <= set(PARTS[: PARTS.index(part)])
    assert "".join(USES.findall((ENGINE / f"{part}.pxi").read_text())) == uses_lines(part)


@pytest.mark.parametrize("part", [part for part in PARTS if not part.startswith("python/")])
def test_only_the_last_layer_needs_python(part):
    code = code_of(part)
    assert not re.search(r"\b(def|cpdef|class|object|import|gil|except|raise)\b", code)
    assert all("nogil" in signature for signature in re.findall(r"^cdef [^=(:\n]*\([^:]*:", code, re.MULTILINE))


def test_no_kernel_imports_the_python_layer():
    for path in [*PACKAGE.rglob("*.pyx"), *PACKAGE.rglob("*.pxi")]:
        assert not re.search(r"^\s*(from|import) +(\.\.|fastknn)", path.read_text(), re.MULTILINE), path


@pytest.mark.parametrize("path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_a_module_imports_only_layers_beneath_it(path):
    place = path.relative_to(PACKAGE).with_suffix("").parts
    beneath = PYTHON_LAYERS[: PYTHON_LAYERS.index(place[0])] if place[0] in PYTHON_LAYERS else PYTHON_LAYERS
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(place):
            for name in [node.module] if node.module else [alias.name for alias in node.names]:
                assert name.split(".")[0] in beneath
                assert not name.startswith("_index."), "only what _index itself exports"


if __name__ == "__main__":
    for part in PARTS:
        path = ENGINE / f"{part}.pxi"
        header, rest = USES.sub("", path.read_text()).split("\n\n", 1)
        path.write_text(f"{header}\n{uses_lines(part)}\n{rest}")
